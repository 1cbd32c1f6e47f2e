"""A small engine on the kit. It resolves its flags, says that it is ready, and idles."""

import argparse
import signal
import sys
from dataclasses import dataclass
from typing import Any

from launchlink import (
    ForwardPassMetrics,
    GpuMemoryService,
    KvDescription,
    LaunchlinkError,
    Snapshot,
)
from launchlink.engine import Config, Draft, Engine, Pipeline, Unsupported, defaults, setting


@dataclass(frozen=True)
class Args:
    """The operator's input. Nothing ever writes to it."""

    page_size: int | None = setting(None, "schedule", remote=True, minimum=1)
    max_total_tokens: int = setting(4096, "memory", remote=True, minimum=1)
    attention_backend: str | None = setting(
        None, "exec.kernel", remote=True, choices=("paged", "flat")
    )
    enable_memory_saver: bool = setting(False, "memory", remote=True)
    enable_weights_cpu_backup: bool = setting(False, "memory", remote=True)
    enable_forward_pass_metrics: bool = setting(False, "observability", remote=True)
    load_format: str = setting("auto", "model")
    weight_version: str = setting("default", "model")
    api_key: str | None = setting(None, "serving")


def platform(args: Any) -> None:
    """A hardware vendor's plugin, written to assign attributes."""
    if args.attention_backend is None:
        args.attention_backend = "paged"


def default_page_size(draft: Draft) -> dict[str, int]:
    if draft.page_size is None:
        return {"page_size": 64 if draft.attention_backend == "paged" else 1}
    return {}


def paged_backend_needs_16(draft: Draft) -> dict[str, int]:
    if draft.attention_backend == "paged" and draft.page_size % 16:
        return {"page_size": 64}
    return {}


def gpu_memory_service(_: GpuMemoryService, draft: Draft) -> dict[str, object]:
    if draft.enable_weights_cpu_backup:
        raise Unsupported("it keeps the weights itself, so enable_weights_cpu_backup must be off")
    return {"load_format": "gms", "enable_memory_saver": True}


def pages(draft: Draft) -> int:
    return int(draft.max_total_tokens // draft.page_size)


PIPELINE = Pipeline(
    kind="example",
    version="1",
    steps=[defaults("platform", platform), default_page_size, paged_backend_needs_16],
    features={
        Snapshot: lambda *_: {"enable_memory_saver": True},
        GpuMemoryService: gpu_memory_service,
        ForwardPassMetrics: lambda *_: {"enable_forward_pass_metrics": True},
    },
    derived={"memory.pages": pages},
)


def allocate_cache(config: Config) -> KvDescription:
    size = config.schedule.page_size
    return KvDescription(size, size, total_blocks=config.memory.pages, dtype="bfloat16")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--page-size", type=int)
    parser.add_argument("--attention-backend", choices=["paged", "flat"])
    parser.add_argument("--enable-weights-cpu-backup", action="store_true")
    parser.add_argument("--api-key")
    parser.add_argument("--exit-when-ready", action="store_true", default=False)
    flags = vars(parser.parse_args())
    idles = not flags.pop("exit_when_ready")

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with Engine(PIPELINE, Args(**flags), passed=flags) as engine:
        engine.ready(allocate_cache(engine.publish()))
        engine.flush()
        while idles:
            signal.pause()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # It is on its way out already.


if __name__ == "__main__":
    try:
        main()
    except LaunchlinkError as error:
        sys.exit(f"engine: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
