"""A worker with no kernels, since vLLM's wheel has none for a CPU. All around it is real vLLM.

WORKER_BLOCK_SIZE is the size that it settles on, as a real backend may. WORKER_CACHE=hybrid adds a
sliding-window layer with smaller blocks; WORKER_CACHE=dcp says that two ranks share the context.
"""

import os

import torch
from vllm.v1 import kv_cache_interface as specs
from vllm.v1.core import single_type_kv_cache_manager as managers
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

BLOCKS = 200
WINDOW = 64


class Worker(WorkerBase):
    def _nothing(self, *_, **__):
        pass

    init_device = initialize_from_config = reset_mm_cache = synchronize_device = _nothing
    execute_dummy_batch = _nothing

    def load_model(self, **_):
        if os.environ.get("WORKER_FAILS"):
            raise MemoryError("the weights do not fit")
        if size := os.environ.get("WORKER_BLOCK_SIZE"):
            self.cache_config.block_size = int(size)
        if os.environ.get("WORKER_CACHE") == "dcp":
            self.parallel_config.decode_context_parallel_size = 2
        self._left = {}

    def get_kv_cache_spec(self):
        size, shape = self.cache_config.block_size, {"head_size": 8, "dtype": torch.bfloat16}
        layers = {"layers.0": specs.FullAttentionSpec(block_size=size, num_kv_heads=1, **shape)}
        if (
            os.environ.get("WORKER_CACHE") == "hybrid"
        ):  # Pages of equal bytes, in a third the tokens.
            shape |= {"block_size": size // 3, "num_kv_heads": 3}
            if hasattr(specs, "KVCacheLayerConfig"):
                layers["layers.1"] = specs.FullAttentionSpec(**shape)
            else:
                layers["layers.1"] = specs.SlidingWindowSpec(**shape, sliding_window=WINDOW)
        return layers

    def get_kv_cache_layer_configs(self):
        """In place of get_kv_cache_spec, from 0.36."""
        full, *others = self.get_kv_cache_spec().values()
        windowed = (
            managers.SlidingWindowManager.layer_config(s, sliding_window=WINDOW) for s in others
        )
        layers = (managers.FullAttentionManager.layer_config(full), *windowed)
        return {f"layers.{number}": layer for number, layer in enumerate(layers)}

    def get_supported_kv_cache_layouts(self):
        return ["LBHNC"]

    def determine_available_memory(self):
        return BLOCKS * self.get_kv_cache_spec()["layers.0"].page_size_bytes

    def compile_or_warm_up_model(self):
        return CompilationTimes(0.0, 0.0)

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
        return ModelRunnerOutput(
            req_ids=ids,
            req_id_to_index={request: index for index, request in enumerate(ids)},
            sampled_token_ids=[[7] if self._left[request] <= 0 else [] for request in ids],
        )
