"""Declares each value in turn, and compares its receipt with what the engine then uses.

The values are every choice of every field, and one more for each tunable field. For each, the
engine resolves twice: with the declaration, and with the flag. Then:

- both must come to the same configuration, or to the same error;
- `effective` must be what the engine holds;
- `overridden` must mean that this is another value, and that the declared one has left no trace.
  This finds a choice that the engine only rewrites;
- `applied` must change something that the engine reads once it has resolved. This finds a flag that
  is folded into another field, or that nothing reads.

The short form is a sample of the values, on the first shape and the newest release. `make sweep`
sets SWEEP=all, for all of them, on the other shapes too, and on the other releases that tests boot.
"""

import collections
import functools
import itertools
import os
import re

import pytest

from launchlink import prefer
from launchlink.model.values import Untyped, to_json
from tests.engines import harness

WHOLE = os.environ.get("SWEEP") == "all"
# The short form has each case with one of these fields or values, and one in so many of the rest.
ALWAYS = ("mooncake_tcp", "megamoe", "unquant", "CAKE", "nvfp4_swa_fp8", "fp8_per_tensor")
ALWAYS += ("enable_lora", "enable_tower_connector_lora", "enable_return_routed_experts")
ONE_IN = {"sglang": 10, "vllm": 25}

GRAPH_SIZES = {"cuda_graph_bs_decode": [1, 3], "cuda_graph_bs_prefill": [8, 16]}
BOTH_PHASES = {"prefill_attention_backend": "flashinfer", "decode_attention_backend": "fa3"}
SGLANG_SHAPES = [
    ("h100", "llama", {**GRAPH_SIZES, **BOTH_PHASES}),
    ("a100", "llama", {"attention_backend": "torch_native"}),
    ("b200", "deepseek-v3", {"tp_size": 8}),
    ("h200", "qwen3-next", {}),
    ("h100", "qwen3-moe", {"tp_size": 4}),
    ("b200", "gpt-oss", {}),
]
VLLM_SHAPES = [
    ("llama", {}, {}),
    ("qwen3-moe", {"enable_lora": True, "num_gpu_blocks_override": 99}, {}),
    ("gemma2", {}, {"WORKER_CACHE": "hybrid", "WORKER_BLOCK_SIZE": "48"}),
]

# Only the config's own code reads these, mostly for a part that is off in some shape above.
IDLE = {
    "async_scheduling_depth",  # Asynchronous scheduling, which a CPU lacks.
    "allow_deprecated_quantization",
    "decoupled_spec_role",
    "kv_offloading_backend",
    "sleep_mode_offload_cudagraph",
    "performance_mode",  # CUDA graphs.
    "enforce_disable_flashinfer_allreduce_fusion",
    "mamba_radix_cache_strategy",
    *(f"speculative_{algorithm}_block_size" for algorithm in ("dflash", "dfly", "dspark")),
    "startup_weight_load_mode",  # Before 1.0, it is read by way of a property.
}
# Some rules see this before another turns it off, as with its flag.
SWAYS = {"enable_dp_attention"}
# Where SGLang uses a field, if not under its own name.
USED = {
    "cuda_graph_max_bs_decode": lambda f: graphs(f, "decode", "bs", max),
    "cuda_graph_max_bs_prefill": lambda f: graphs(f, "prefill", "bs", max),
    "cuda_graph_bs_decode": lambda f: graphs(f, "decode", "bs"),
    "cuda_graph_bs_prefill": lambda f: graphs(f, "prefill", "bs"),
    "cuda_graph_max_seq_len_prefill": lambda f: graphs(f, "prefill", "max_seq_len"),
    "cuda_graph_prefill_max_context": lambda f: graphs(f, "prefill", "max_context_size"),
    "cuda_graph_tc_compiler": lambda f: graphs(f, "prefill", "tc_compiler"),
    "cuda_graph_backend_decode": lambda f: f["cuda_graph_config"]["decode"]["backend"],
    "cuda_graph_backend_prefill": lambda f: f["cuda_graph_config"]["prefill"]["backend"],
    "disable_decode_cuda_graph": lambda f: not graphs(f, "decode", "backend"),
    "disable_prefill_cuda_graph": lambda f: not graphs(f, "prefill", "backend"),
    "attention_backend": lambda f: phases(f, "attention_backend", "{}_attention_backend"),
    "linear_attn_backend": lambda f: phases(f, "linear_attn_backend", "linear_attn_{}_backend"),
}
VLLM_PLACES = {
    "kv_cache_dtype": "CacheConfig.cache_dtype",
    "attention_backend": "AttentionConfig.backend",
    "scheduling_policy": "SchedulerConfig.policy",
    "mamba_backend": "MambaConfig.backend",
    "page_size": "CacheConfig.effective_attention_block_size",
    "context_length": "ModelConfig.max_model_len",
    "tp_size": "ParallelConfig.tensor_parallel_size",
    "pp_size": "ParallelConfig.pipeline_parallel_size",
}
VLLM_FLAGS = {"page_size": "block_size", "context_length": "max_model_len"}
VLLM_FLAGS |= {"tp_size": "tensor_parallel_size", "pp_size": "pipeline_parallel_size"}


def cases(versions, shapes):
    first, *others = shapes
    more = [*((versions[-1], shape) for shape in others), *((v, first) for v in versions[:-1])]
    chosen = [(versions[-1], first), *(more if WHOLE else [])]
    return [(version, *shape) for version, shape in chosen]


def values(kind, offered):
    """Each as (field, the value to declare, the value that the flag gives)."""
    assert "error" not in offered, offered
    found = [(key, Untyped(text), value) for key, text, value in offered["choices"]]
    # Before 1.0, the flag keeps this word as if it were a backend. Its type says null.
    found = [(k, w, None if (k, v) == ("elastic_ep_backend", "none") else v) for k, w, v in found]
    listed = [(key, value) for key, _, value in found]
    found += [(k, v, v) for k, v in offered["samples"].items() if (k, v) not in listed]
    step = 1 if WHOLE else ONE_IN[kind]
    return [
        (key, wish, value)
        for number, (key, wish, value) in enumerate(found)
        if number % step == 0 or key in ALWAYS or value in ALWAYS
    ]


def graphs(fields, phase, key, of=lambda value: value):
    config = fields["cuda_graph_config"][phase]
    return None if config["backend"] == "disabled" else of(config[key])


def phases(fields, key, pattern):
    used = {fields[pattern.format(phase)] or fields[key] for phase in ("prefill", "decode")}
    return fields[key] if fields[key] in used else used.pop() if len(used) == 1 else None


@functools.cache
def read_after_resolution(package, *resolver):
    """Each name that is read as an attribute, or quoted, outside these parts of the package."""
    files = (path for path in package.rglob("*.py") if not any(p in str(path) for p in resolver))
    return {name for path in files for name in re.findall(r'[."](\w+)\b', path.read_text())}


class Sweep:
    def __init__(self, read, volatile):
        self.counts, self.faults = collections.Counter(), []
        self._read, self._volatile = read, volatile

    def judge(self, key, value, receipt, base, declared, passed, used):
        if receipt.outcome == "rejected":
            self.counts["rejected"] += 1
            useless = "ignores it" in receipt.reason or "error" in passed
            return self._check(useless, key, value, receipt.reason)
        if "error" in declared or "error" in passed:
            self.counts["refused by the engine"] += 1
            both = "error" in declared and "error" in passed
            return self._check(both, key, value, declared.get("error"), passed.get("error"))
        self.counts[str(receipt.outcome)] += 1
        base, ours, theirs = map(self._steady, (base, declared, passed))
        held = used(declared["fields"])
        self._check(ours == theirs, key, value, "differs from the flag in", differing(ours, theirs))
        self._check(to_json(receipt.effective) == held, key, value, receipt, "but it uses", held)
        if receipt.outcome == "overridden":
            self._check(held != value, key, value, receipt, "but it has that value")
            # A number may be capped, and a backend that both phases shadow still sways some rules.
            excused = not isinstance(value, str | bool) or "prefill_attention" in receipt.by
            excused |= key in SWAYS
            traces = set(differing(ours, base)) - ({key} & USED.keys())
            return self._check(excused or not traces, key, value, receipt, "but it sets", traces)
        changed = {name.rpartition(".")[2] for name in differing(ours, base)}
        effect = changed & {*self._read, "environment"} or used(base) == held
        return self._check(effect or key in IDLE, key, value, "is applied, and changes nothing")

    def _steady(self, answer):
        fields = {**answer["fields"], "environment": answer.get("environment")}
        return {k: v for k, v in fields.items() if k.rpartition(".")[2] not in self._volatile}

    def _check(self, holds, key, value, *remarks):
        if not holds:
            self.faults.append(f"{key}={value}: " + " ".join(map(str, remarks))[:400])

    def finish(self, record_property):
        for outcome, count in self.counts.items():
            record_property(outcome, count)
        assert not self.faults, "\n".join(self.faults)
        assert self.counts["applied"] > sum(self.counts.values()) / 2


def differing(a, b):
    return sorted(key for key in a.keys() | b.keys() if a.get(key) != b.get(key))


@pytest.mark.parametrize(
    ("version", "gpu", "model", "flags"),
    cases(harness.VERSIONS, SGLANG_SHAPES),
    indirect=["version"],
)
def test_sglang(
    version, gpu, model, flags, models, with_plugin, without_plugin, client, record_property
):
    flags = {"model_path": models[model], "random_seed": 7, **flags}
    # A first resolution loads modules that set variables, so each process has one beforehand.
    with_plugin(gpu, flags, client.declare("first", source="s").env)
    without_plugin(gpu, flags)
    base = without_plugin(gpu, flags)
    assert "error" not in base, base
    others = "arg_groups", "srt/server_args.py", "sglang/multimodal_gen", "sglang/test"
    read = read_after_resolution(harness.package(version) / "sglang", *others)
    # The plugin sets these beside a declaration: one as SGLang's parser does, one to name a socket.
    sweep = Sweep(read, {"_radix_eviction_policy_explicitly_set", "forward_pass_metrics_ipc_name"})
    tried = without_plugin.ask(do="values_to_try", defaults=base["record"], resolved=base["fields"])
    for number, (key, wish, value) in enumerate(values("sglang", tried)):
        others = {name: given for name, given in flags.items() if name != key}
        launch = client.declare(f"engine-{number}", prefer(**{key: wish}), source="s")
        declared = with_plugin(gpu, others, {**launch.env, "LAUNCHLINK_ALLOW": key})
        passed = without_plugin(gpu, {**others, key: value})
        (receipt,) = client.get(launch.name, summary=True).receipts
        used = USED.get(key, lambda fields, key=key: fields[key])
        sweep.judge(key, value, receipt, base, declared, passed, used)
    sweep.finish(record_property)


@pytest.mark.parametrize(
    ("release", "model", "flags", "env"),
    cases(harness.VLLM_VERSIONS, VLLM_SHAPES),
    indirect=["release"],
)
def test_vllm(release, model, flags, env, models, driver, client, record_property):
    flags = {**harness.KERNEL_LESS, "model": models[model], "skip_tokenizer_init": True, **flags}
    env = {**env, "VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_CPU_KVCACHE_SPACE": None}
    names = (f"engine-{number}" for number in itertools.count())

    def run(how, arguments, **wishes):
        launch = client.declare(next(names), prefer(**wishes), source="s")
        variables = {**launch.env, **env, "LAUNCHLINK_ALLOW": ",".join(wishes)}
        return driver(**how, env=variables, arguments=arguments), launch.name

    def used(key, fields):
        if key == "kv_cache_memory_bytes" and fields["CacheConfig.num_gpu_blocks_override"]:
            return None
        if key == "enable_lora":
            return "LoRAConfig.max_loras" in fields
        places = (place for place in fields if place.endswith(f".{key}"))
        return fields.get(VLLM_PLACES.get(key) or next(places, None))

    source = harness.package(release, "vllm") / "vllm"
    read = read_after_resolution(source, "vllm/config/", "arg_utils.py")
    volatile = {"instance_id", "compilation_time"}
    # Only tunable fields get a running engine. The others may ask for Ray, a GPU or another model.
    running, configured = {"do": "held"}, {"do": "resolve", "every_field": True}
    unstarted, _ = run(configured, flags)
    base, name = run(running, flags)
    assert "error" not in base, base
    sweep = Sweep(read, volatile)
    tried = driver(
        do="values_to_try", model=flags["model"], resolved=client.get(name).to_json()["fields"]
    )
    for key, wish, value in values("vllm", tried):
        how, before = (running, base) if key in tried["samples"] else (configured, unstarted)
        flag = VLLM_FLAGS.get(key, key)
        others = {name: given for name, given in flags.items() if name != flag}
        declared, name = run(how, others, **{key: wish})
        passed, _ = run(how, {**others, flag: value})
        (receipt,) = client.get(name, summary=True).receipts
        sweep.judge(key, value, receipt, before, declared, passed, functools.partial(used, key))
    sweep.finish(record_property)
