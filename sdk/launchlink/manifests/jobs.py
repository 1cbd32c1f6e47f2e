"""From each container that runs an engine to a job."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

from launchlink.manifests import shell
from launchlink.manifests.documents import objects_in
from launchlink.manifests.pods import name_of, pods_of
from launchlink.model.secrets import is_secret_name
from launchlink.planning.gpus import GPUS
from launchlink.planning.job import Job, invocation_of, is_an_engines
from launchlink.support.installed import plannable
from launchlink.support.record import Pod

# Nobody knows these before the pod runs, and no rule of an engine depends on them.
_FIELDS = {"status.podIP": "192.0.2.1", "status.hostIP": "192.0.2.2"}
# On this machine, such a variable would name another file, which an engine may run.
_FILE = re.compile(r"PATH|DIR|FILE|FOLDER|ROOT|HOME|_CONFIG$")
_SECRET = "secret-from-kubernetes"
_GPU_LABELS = ("nvidia.com/gpu.product", "cloud.google.com/gke-accelerator")

ConfigMaps = Mapping[str, Mapping[str, str]]


class Unread(NamedTuple):
    """Something in a manifest that may be an engine, and why it cannot be planned."""

    name: str
    why: str


def read_manifest(files: Iterable[BinaryIO], gpu: str | None = None) -> list[Job | Unread]:
    """The engines in these files. Without `gpu`, each pod's node selector must name one.

    Raises InvalidInput for a file that is not Kubernetes YAML or JSON.
    """
    objects = [found for file in files for found in objects_in(file, getattr(file, "name", "-"))]
    config_maps = [each for each in objects if each["kind"] == "ConfigMap"]
    found: list[Job | Unread] = []
    for workload in objects:
        # An object with no namespace gets the one that it is applied to.
        own = _namespace(workload)
        maps = {
            name_of(m): m.get("data", {}) for m in config_maps if own in (_namespace(m) or own, "")
        }
        try:
            if (pods := pods_of(workload)) is not None:
                found += (job for pod in pods for job in _jobs_of(pod, maps, gpu))
            elif workload["kind"] not in (
                "ConfigMap",
                "CustomResourceDefinition",
            ) and _mentions_engine(workload.get("spec")):
                found.append(
                    Unread(name_of(workload), f"plan does not know the kind {workload['kind']}")
                )
        except (
            AttributeError,
            LookupError,
            RecursionError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            found.append(
                Unread(
                    name_of(workload),
                    f"it is not a valid {workload['kind']} ({type(error).__name__})",
                )
            )
    return found


def _jobs_of(pod: Pod, maps: ConfigMaps, gpu: str | None) -> Iterator[Job | Unread]:
    containers = pod.spec["containers"]
    found = [(c, job) for c in containers if (job := _job_of(c, pod, maps, gpu or _gpu_of(pod)))]
    for container, job in found:
        name = f"{pod.name}/{container['name']}" if found[1:] else pod.name
        yield (
            job._replace(name=name)
            if isinstance(job, Unread)
            else Job(**{**vars(job), "name": name})
        )


def _job_of(
    container: Mapping[str, Any], pod: Pod, maps: ConfigMaps, gpu: str | None
) -> Job | Unread | None:
    """None for a container that runs no engine."""
    variables, assumed = _variables(container, pod, maps)
    given = [*container.get("command", _entry_point(container)), *container.get("args", ())]
    words = [_expanded(word, variables) for word in given]
    commands = shell.commands_in(
        shell.Command(words, variables, unseen=_lacks_a_map(container, maps))
    )
    engines = [command for command in commands if invocation_of(command.words)]
    limit = container.get("resources", {}).get("limits", {}).get("nvidia.com/gpu")
    count = int(limit) if limit else None
    if not engines:
        why = "its command starts no engine that plan can read"
        opaque = not given or any(word.endswith(".sh") for word in given)
        its_image = any(kind in container.get("image", "") for kind in plannable())
        return (
            Unread("", why) if count or _mentions_engine(given) or (opaque and its_image) else None
        )
    (words, variables, certain, unseen), *more = engines
    if unseen and not _lacks_a_map(container, maps):
        assumed += ["that what its script sources sets none of the engine's variables"]
    if more or not certain:
        return Unread("", "which engine its script starts depends on how the script runs")
    own = {name: value for name, value in variables.items() if is_an_engines(name)}
    if what := next(filter(None, map(shell.unknown_in, [*words, *own.values()])), None):
        return Unread("", f"only its pod knows the value of {what}")
    if not gpu:
        return Unread("", "no node selector names its GPU. Pass --gpu")
    if paths := sorted(k for k, value in own.items() if value.startswith("/") or _FILE.search(k)):
        assumed.append(f"that paths in its container change nothing: {', '.join(paths)}")
    own = {name: value for name, value in own.items() if name not in paths}
    if not (command := pod.amend(words, count) if pod.amend else words):
        return None
    return Job(
        command,
        "",
        gpu,
        count,
        own,
        trusted=False,
        assumed=assumed,
        engine_name=variables.get("LAUNCHLINK_ENGINE"),
    )


def _variables(
    container: Mapping[str, Any], pod: Pod, maps: ConfigMaps
) -> tuple[dict[str, str], list[str]]:
    variables, assumed = dict(pod.variables), ["that its image sets none of the engine's variables"]
    for bundle in container.get("envFrom", ()):
        kind = "configMapRef" if "configMapRef" in bundle else "secretRef"
        if kind == "configMapRef" and (name := bundle[kind]["name"]) in maps:
            variables |= {bundle.get("prefix", "") + key: text for key, text in maps[name].items()}
        else:
            assumed.append(f"that nothing from the {kind} {bundle[kind]['name']} matters")
    for entry in container.get("env", ()):
        name, origin = entry["name"], entry.get("valueFrom", {})
        path = origin.get("fieldRef", {}).get("fieldPath", "")
        key = origin.get("configMapKeyRef", {})
        if not origin:
            value = _expanded(entry.get("value", ""), variables)
        elif "secretKeyRef" in origin and is_secret_name(name):
            value = _SECRET
        elif "worker-index" in path:
            value = pod.variables.get("LWS_WORKER_INDEX", shell.unknown(f"${name}"))
        elif re.fullmatch(r"\w+\.\w+", path):  # Such as its name or its namespace.
            value = _FIELDS.get(path, pod.name.replace("/", "-"))
        else:
            value = maps.get(key.get("name"), {}).get(key.get("key"), shell.unknown(f"${name}"))
        variables[name] = value
    return variables, assumed


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    """As Kubernetes expands `$(NAME)`, before any shell does."""

    def value(match: re.Match[str]) -> str:
        return variables.get(match[1], shell.unknown(match[0])) if match[1] else "$"

    result = re.sub(r"\$\$|\$\((\w+)\)", value, text)
    if len(result) > shell.MAX_TEXT:
        raise ValueError("a value is too long")
    return result


def _lacks_a_map(container: Mapping[str, Any], maps: ConfigMaps) -> bool:
    bundles = container.get("envFrom", ())
    return any(b["configMapRef"]["name"] not in maps for b in bundles if "configMapRef" in b)


def _namespace(thing: Mapping[str, Any]) -> str:
    return str(thing.get("metadata", {}).get("namespace", ""))


def _entry_point(container: Mapping[str, Any]) -> Sequence[str]:
    images = (engine.images for engine in plannable().values())
    image = container.get("image", "")
    return next((words for known in images for name, words in known.items() if name in image), [])


def _gpu_of(pod: Pod) -> str | None:
    selector = pod.spec.get("nodeSelector", {})
    words = re.split(r"[\W_]+", " ".join(selector.get(label, "") for label in _GPU_LABELS).lower())
    return next((kind for kind in GPUS if kind in words and "40gb" not in words), None)


def _mentions_engine(part: object) -> bool:
    text = re.sub(r'["\',\s]+', " ", json.dumps(part))
    known = plannable().values()
    return any(word in text for engine in known for word in (*engine.programs, *engine.images))
