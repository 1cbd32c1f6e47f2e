"""vLLM's own engine core, around a model that has no memory and no peers.

The attention backend, and with it the block size, is chosen by the model's real layers. So they are
built, on torch's meta device, as they would be on the first GPU.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import torch
from torch.distributed import _symmetric_memory
from torch.fx.experimental import _config as fx_config
from torch.overrides import TorchFunctionMode
from vllm.config import ReasoningConfig, set_current_vllm_config
from vllm.distributed import kv_events, parallel_state
from vllm.distributed.device_communicators import cuda_wrapper
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.model_executor.models import registry
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.core.sched import scheduler
from vllm.v1.engine import core
from vllm.v1.executor.uniproc_executor import UniProcExecutor
from vllm.v1.worker.gpu import attn_utils
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from launchlink.adapters import EventSource, KvDescription
from launchlink.model.kv import dialable
from launchlink.planning.boot import check_fit
from launchlink.planning.stubs import anything

# vLLM would inspect each model in a new process, which would not see the pretended GPU.
registry._run_in_subprocess = lambda function: function()
# Some layers look for the non-zero entries of a tensor. No shape of a cache depends on them.
fx_config.meta_nonzero_assume_all_nonzero = True
# Sleep mode loads CUDA's runtime library, and calls it only once there is memory to release.
cuda_wrapper.CudaRTLibrary.__init__ = lambda *_: None
# That needs the tokenizer's files.
ReasoningConfig.initialize_token_ids = lambda *_: None

_WITHOUT_GPU = 16 << 30


class Worker(WorkerBase):  # type: ignore[misc]
    def _nothing(self, *_: object, **__: object) -> None:
        pass

    initialize_from_config = notify_kv_cache_ready = update_max_model_len = _nothing
    get_kv_connector_handshake_metadata = _nothing

    def init_device(self) -> None:
        parallel = self.parallel_config
        tp, dp = parallel.tensor_parallel_size, parallel.data_parallel_size
        pcp = parallel.prefill_context_parallel_size
        sizes = {
            "_WORLD": parallel.world_size * dp,
            "_TP": tp,
            "_PP": parallel.pipeline_parallel_size,
            "_DP": dp,
            "_DCP": parallel.decode_context_parallel_size,
            "_PCP": pcp,
            **dict.fromkeys(["_EP", "_EPLB"], tp * dp * pcp),
        }
        vars(parallel_state).update({name: _group(size) for name, size in sizes.items()})
        parallel_state._NODE_COUNT = parallel.nnodes

    def load_model(self, **_: object) -> None:
        config = self.vllm_config
        with (
            set_default_torch_dtype(config.model_config.dtype),
            torch.device("meta"),
            _OnMeta(),
            _set(_symmetric_memory, empty=torch.empty, rendezvous=mock.MagicMock()),
        ):
            self.model = initialize_model(config)

    def get_kv_cache_spec(self) -> Any:
        with set_current_vllm_config(self.vllm_config):
            return attn_utils.get_kv_cache_spec(self.vllm_config)

    def get_kv_cache_layer_configs(self) -> Any:
        """In place of get_kv_cache_spec, from 0.35."""
        with set_current_vllm_config(self.vllm_config):
            return attn_utils.get_kv_cache_layer_configs(self.vllm_config)

    def determine_available_memory(self) -> int:
        """An upper bound, so vLLM refuses a context length only if it cannot possibly fit."""
        config, cache = self.vllm_config, self.cache_config
        weights = 0 if _offloads(config) else sum(each.nbytes for each in self.model.parameters())
        share = cache.gpu_memory_utilization or 1.0
        left = check_fit(weights, share, self.parallel_config.local_world_size)
        return int(cache.kv_cache_memory_bytes or left or _WITHOUT_GPU)

    def compile_or_warm_up_model(self) -> Any:
        return CompilationTimes(0.0, 0.0)


def build(config: Any, unchecked: list[str]) -> Any:
    """The core has no connector, tokenizer or socket. Afterwards the config is the operator's."""
    if config.speculative_config:
        unchecked.append("the draft model, whose layers may add a cache group")
    if config.parallel_config.pipeline_parallel_size > 1:
        unchecked.append("the layers of any pipeline stage but the first")
    if _offloads(config):
        unchecked.append("whether the weights fit, since some are offloaded")
    if config.model_config.original_max_model_len == -1:
        unchecked.append("max_model_len, which here is only an upper bound")
    with (
        _set(config.parallel_config, worker_cls=f"{__name__}.Worker"),
        _set(config.scheduler_config, scheduler_cls=None),
        _set(config.cache_config, enable_extensible_kv_cache=False),
        _set(core, StructuredOutputManager=anything("Manager")),
        _set(core, measure_encoder_output_widths=anything("measure")),
        _set(scheduler, MultiModalBudget=lambda *_, **__: None),
        _set(scheduler.KVConnectorFactory, create_connector=lambda *_, **__: mock.MagicMock()),
        _set(kv_events.ZmqEventPublisher, _socket_setup=lambda _: None),
        _set(kv_events.ZmqEventPublisher, _publisher_thread=lambda _: None),
    ):
        return core.EngineCore(config, UniProcExecutor, False)


def kv_of_rank(config: Any, built: KvDescription, dp_rank: int) -> KvDescription:
    """Only one rank's core is built. The others differ in their ports."""
    option, offset = config.kv_events_config, kv_events.ZmqEventPublisher.offset_endpoint_port

    def moved(source: EventSource) -> EventSource:
        return replace(
            source,
            dp_rank=dp_rank,
            endpoint=dialable(offset(option.endpoint, dp_rank)),
            replay_endpoint=source.replay_endpoint
            and dialable(offset(option.replay_endpoint, dp_rank)),
        )

    return replace(
        built,
        total_blocks=None,  # It follows from the memory that is free after the warm-up.
        sources=tuple(map(moved, built.sources)),
        outbound=tuple(map(moved, built.outbound)),
    )


def _offloads(config: Any) -> bool:
    offload = config.offload_config
    return bool(offload.uva.cpu_offload_gb or offload.prefetch.offload_group_size)


def _group(size: int) -> Any:
    """A process group as its first member sees it."""
    group = mock.MagicMock(world_size=size, rank=0, rank_in_group=0, local_rank=0)
    group.configure_mock(ranks=list(range(size)), is_first_rank=True, is_last_rank=size == 1)
    group.device_group.configure_mock(size=lambda: size, rank=lambda: 0)
    return group


@contextlib.contextmanager
def _set(holder: Any, **values: Any) -> Iterator[None]:
    """Passes over a name that this version lacks."""
    with contextlib.ExitStack() as stack:
        for name in filter(lambda name: hasattr(holder, name), values):
            stack.callback(setattr, holder, name, getattr(holder, name))
            setattr(holder, name, values[name])
        yield


class _OnMeta(TorchFunctionMode):  # type: ignore[misc]
    """Layers that name a CUDA device get the meta device."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if type(device := kwargs.get("device")) is int or str(device).startswith("cuda"):
            kwargs["device"] = "meta"
        kwargs.pop("pin_memory", None)
        if function is torch.Tensor.item and args[0].is_meta:  # As to log where experts are.
            return 0
        if function is torch.Tensor.cuda:
            return args[0].to("meta")
        if function is torch.Tensor.to:
            args = ["meta" if _is_cuda(argument) else argument for argument in args]
        return function(*args, **kwargs)


def _is_cuda(argument: object) -> bool:
    return isinstance(argument, str | torch.device) and str(argument).startswith("cuda")
