"""The values that the sweep tries. This runs in the engine's process."""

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
    """For each tunable field, a value that is not the one that it has anyway."""
    found = {}
    for key, spec in schema.items():
        if not spec.remote:
            continue
        listed = spec.late_choices() if spec.late_choices else (*spec.choices, *spec.options)
        fractions = [0.5, 0.25] if isinstance(resolved[key], float) else []
        fitting = []
        for value in [_CHOSEN.get(key), *listed, *fractions, *_BY_TYPE]:
            with contextlib.suppress(InvalidInput):
                fitting += [] if value in (None, "auto") else [spec.accept(value)]
        # The second choice is for a switch, of which the engine's rules took the other value.
        fresh = [value for value in fitting if value not in (defaults[key], resolved[key])]
        found[key] = (fresh or [value for value in fitting if value != defaults[key]] or fitting)[0]
    return found


def choices(schema, parser, required=(), unlisted=None):
    """Each choice of each field, tunable or not, as (field, its text, what the flag makes of it).

    The engine's parser is asked, so a choice that launchlink does not know is tried too. A switch
    has a choice for each of its flags. `unlisted` has those that only the engine's code knows.
    """
    found = {}
    for flag, action in parser._option_string_actions.items():
        key = action.dest
        if key not in schema or schema[key].pinned or schema[key].secret:
            continue
        listed = [*(action.choices or schema[key].options), *(unlisted or {}).get(key, ())]
        for words in [[]] if action.nargs == 0 else ([str(c)] for c in listed if c is not None):
            with contextlib.suppress(SystemExit):  # The flag, or this choice, has been retired.
                value = getattr(parser.parse_args([*required, flag, *words]), key)
                text = words[0] if words else str(value)
                found[key, f'["{text}"]' if isinstance(value, list) else text] = value
    return [(key, text, value) for (key, text), value in sorted(found.items())]
