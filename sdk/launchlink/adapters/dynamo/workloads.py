"""The pods that Dynamo's operator makes of a DynamoGraphDeployment."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from launchlink.adapters import Pod

_NOT_WORKERS = ("frontend", "planner", "epp")


def pods_of_graph(name: str, spec: Mapping[str, Any]) -> Iterator[Pod]:
    """Of a worker on several nodes, its leader and its first follower."""
    services = [{"name": key, **_as_beta(each)} for key, each in spec.get("services", {}).items()]
    for part in (*services, *spec.get("components", ())):
        if part.get("type") in _NOT_WORKERS:
            continue
        pod = part["podTemplate"]["spec"]
        main = next(c for c in pod["containers"] if c.get("name", "main") == "main")
        main = {
            **main,
            "command": main.get("command", ["/bin/sh", "-c"]),
            "env": [*spec.get("envs", ()), *spec.get("env", ()), *main.get("env", ())],
        }
        own, nodes = f"{name}/{part['name']}", int(part.get("multinode", {}).get("nodeCount", 1))
        for rank in range(min(nodes, 2)):
            amend = partial(_on_several_nodes, f"{own.replace('/', '-')}.invalid", nodes, rank)
            pod_spec = {**pod, "containers": [main]}
            yield Pod(f"{own}/{rank}", pod_spec, {}, amend) if nodes > 1 else Pod(own, pod_spec)


def _as_beta(service: Mapping[str, Any]) -> dict[str, Any]:
    """A service of v1alpha1 as a component of v1beta1."""
    pod = dict(service.get("extraPodSpec", {}))
    main = {**pod.pop("mainContainer", {}), "name": "main"}
    main["env"] = [*service.get("envs", ()), *main.get("env", ())]
    if gpus := service.get("resources", {}).get("limits", {}).get("gpu"):
        main["resources"] = {"limits": {"nvidia.com/gpu": gpus}}
    return {
        "type": service.get("componentType"),
        "multinode": service.get("multinode", {}),
        "podTemplate": {"spec": {**pod, "containers": [main]}},
    }


def _on_several_nodes(
    leader: str, nodes: int, rank: int, command: list[str], gpus: int | None
) -> list[str] | None:
    """With the flags that the operator adds. For vLLM, those for the backend mp."""

    def size(kind: str) -> int:
        """The operator knows no other spelling of the flag."""
        flag = f"--{kind}-parallel-size"
        return int(command[command.index(flag) + 1]) if flag in command else 1

    replica = size("tensor") * size("pipeline")
    if any("sglang" in word for word in command[:3]):
        added = f"--dist-init-addr {leader}:29500 --nnodes {nodes} --node-rank {rank}"
    elif gpus and replica > gpus:
        added = f"--distributed-executor-backend mp --nnodes {nodes} --node-rank {rank}"
        added += f" --master-addr {leader} --master-port 29500"
        if rank:
            added += " --headless"
    elif "--enable-elastic-ep" in command:  # The other nodes run Ray and no engine.
        return None if rank else command
    elif gpus and replica * size("data") > gpus:
        local = gpus // replica
        added = f"--data-parallel-hybrid-lb --data-parallel-size-local {local}"
        added += f" --data-parallel-start-rank {local * rank} --data-parallel-address {leader}"
        added += " --data-parallel-rpc-port 13445"
    else:
        added = ""
    return [*command, *added.split()]
