"""For each tunable field, a value to try that is not the one that it has anyway."""

import contextlib

from launchlink import InvalidInput

# Where the type alone gives a value that the engine would refuse, or none.
_CHOSEN = {
    "speculative_algorithm": "ngram",
    "quantization": "fp8",
    "chunked_prefill_size": 4096,
    "page_size": 32,
    "block_size": 32,
    "context_length": 256,
    "max_model_len": 256,
    "kv_cache_memory_bytes": 1 << 28,
    "max_num_batched_tokens": 1024,
    "max_lora_rank": 32,
}
_BY_TYPE = [True, False, 2, 4, 0.5, 0.25, [1, 2], ["all"], {"a": "b"}, "text"]


def samples(schema, defaults, resolved):
    found = {}
    for key, spec in schema.items():
        if not spec.remote:
            continue
        listed = spec.late_choices() if spec.late_choices else (*spec.choices, *spec.options)
        fractions = [0.5, 0.25] * isinstance(resolved[key], float)
        fitting = []
        for value in [_CHOSEN.get(key), *listed, *fractions, *_BY_TYPE]:
            with contextlib.suppress(InvalidInput):
                fitting += [] if value in (None, "auto") else [spec.accept(value)]
        # The second choice is for a switch, of which the engine's rules took the other value.
        fresh = [value for value in fitting if value not in (defaults[key], resolved[key])]
        found[key] = (fresh or [value for value in fitting if value != defaults[key]] or fitting)[0]
    return found
