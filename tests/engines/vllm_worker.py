"""A worker with no kernels, since vLLM's wheel has none for a CPU. All around it is real vLLM.

WORKER_BLOCK_SIZE is the size that it settles on, as a real backend may. WORKER_CACHE=hybrid adds a
sliding-window layer with smaller blocks; WORKER_CACHE=dcp says that two ranks share the context.
WORKER_CHANGES is JSON of what the last worker sets in its cache config.
"""

import json
import os

import torch
from vllm import distributed
from vllm.v1 import kv_cache_interface as specs
from vllm.v1.core import single_type_kv_cache_manager as managers
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

BLOCKS = 200
WINDOW = 64


def named(*layers):
    return {f"layers.{number}": layer for number, layer in enumerate(layers)}


class Worker(WorkerBase):
    def _nothing(self, *_, **__):
        pass

    initialize_from_config = reset_mm_cache = reset_encoder_cache = synchronize_device = _nothing
    execute_dummy_batch = sleep = discard = wake_up = _nothing
    checkpoint_prepare = checkpoint_restore = _nothing

    def init_device(self):
        parallel = self.parallel_config
        if parallel.nnodes_within_dp > 1:  # The nodes find each other's queues by these groups.
            distributed.init_distributed_environment(
                parallel.world_size, self.rank, self.distributed_init_method, backend="gloo"
            )

    def load_model(self, **_):
        if os.environ.get("WORKER_FAILS"):
            raise MemoryError("the weights do not fit")
        if size := os.environ.get("WORKER_BLOCK_SIZE"):
            self.cache_config.block_size = int(size)
        if os.environ.get("WORKER_CACHE") == "dcp":
            self.parallel_config.decode_context_parallel_size = 2
        if self.rank == self.parallel_config.world_size - 1:
            vars(self.cache_config).update(json.loads(os.environ.get("WORKER_CHANGES", "{}")))
        self._left = {}

    def _shapes(self):
        """Of the full-attention layer, and of any windowed one: equal bytes, a third the tokens."""
        size, common = self.cache_config.block_size, {"head_size": 8, "dtype": torch.bfloat16}
        windowed = [{**common, "block_size": size // 3, "num_kv_heads": 3}]
        hybrid = os.environ.get("WORKER_CACHE") == "hybrid"
        return {**common, "block_size": size, "num_kv_heads": 1}, windowed * hybrid

    def get_kv_cache_spec(self):
        full, windowed = self._shapes()
        others = (specs.SlidingWindowSpec(**shape, sliding_window=WINDOW) for shape in windowed)
        return named(specs.FullAttentionSpec(**full), *others)

    def get_kv_cache_layer_configs(self):
        """In place of get_kv_cache_spec, from 0.35."""
        full, windowed = self._shapes()
        sliding = managers.SlidingWindowManager.layer_config
        others = (
            sliding(specs.AttentionSpec(**shape), sliding_window=WINDOW) for shape in windowed
        )
        return named(
            managers.FullAttentionManager.layer_config(specs.AttentionSpec(**full)), *others
        )

    def get_supported_kv_cache_layouts(self):
        return ["LBHNC"]

    def determine_available_memory(self):
        return BLOCKS * specs.AttentionSpec(**self._shapes()[0]).page_size_bytes

    def compile_or_warm_up_model(self):
        return CompilationTimes(0.0, 0.0)

    def add_lora(self, _):
        return True

    def get_supported_tasks(self):
        return ("generate",)

    def get_kv_connector_handshake_metadata(self):
        return None

    def execute_model(self, scheduled):
        """Token 7 for each request whose prompt is done."""
        for request in scheduled.scheduled_new_reqs:
            self._left[request.req_id] = len(request.prompt_token_ids) - request.num_computed_tokens
        ids = list(scheduled.num_scheduled_tokens)
        for request in ids:
            self._left[request] -= scheduled.num_scheduled_tokens[request]
        output = {"req_ids": ids, "sampled_token_ids": [[7] * (self._left[r] <= 0) for r in ids]}
        if "req_id_to_index" in ModelRunnerOutput.__dataclass_fields__:  # Before 0.34.
            output["req_id_to_index"] = {request: index for index, request in enumerate(ids)}
        return ModelRunnerOutput(**output)
