"""The pods that each kind of workload makes. One stands for all of its replicas."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from launchlink.support.installed import supported
from launchlink.support.record import Pod


def pods_of(workload: Mapping[str, Any]) -> Iterable[Pod] | None:
    """None for a kind that is not known to make pods."""
    read = {
        "Pod": lambda name, spec: iter([Pod(name, spec)]),
        **dict.fromkeys(["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"], _template),
        "LeaderWorkerSet": _leader_worker_set,
        **{kind: read for each in supported().values() for kind, read in each.workloads.items()},
    }.get(workload["kind"])
    return read(name_of(workload), workload.get("spec", {})) if read else None


def name_of(workload: Mapping[str, Any]) -> str:
    return str(workload.get("metadata", {}).get("name") or workload["kind"])


def _template(name: str, spec: Mapping[str, Any]) -> Iterator[Pod]:
    yield Pod(name, spec["template"]["spec"])


def _leader_worker_set(name: str, spec: Mapping[str, Any]) -> Iterator[Pod]:
    """Its leader and its first worker."""
    group = spec["leaderWorkerTemplate"]
    size, worker = int(group.get("size", 1)), group["workerTemplate"]
    for index, template in enumerate([group.get("leaderTemplate", worker), worker][:size]):
        variables = {
            "LWS_LEADER_ADDRESS": f"{name}-0.invalid",
            "LWS_GROUP_SIZE": str(size),
            "LWS_WORKER_INDEX": str(index),
        }
        yield Pod(f"{name}/{index}" if size > 1 else name, template["spec"], variables)
