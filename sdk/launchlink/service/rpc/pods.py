"""A pod holds one name. Otherwise one pod could pose as a whole fleet."""

from launchlink.model.errors import AccessDenied
from launchlink.model.phases import Phase
from launchlink.service.security.access import Grant
from launchlink.service.state.records import Change, EngineRecord
from launchlink.service.state.registry import Registry


def check_only_name(registry: Registry, grant: Grant, name: str) -> None:
    """For an attachment, or a report that would revive a lost engine."""
    if others := _others(registry, grant, name):
        raise AccessDenied(f"a pod holds one name, and {min(others)} is this pod's")


def touched(grant: Grant, name: str) -> list[str]:
    """What a write at this name depends on. Two of one pod must not share a commit."""
    return [name, f"the pod {grant.pod}"] if grant.pod else [name]


def left_behind(registry: Registry, grant: Grant, name: str) -> list[str]:
    """Where the pod's engine was detached for a checkpoint. That would hold it for a day."""
    return [other for other, engine in _others(registry, grant, name).items() if engine.detached]


def give_up(registry: Registry, name: str) -> Change | None:
    if (engine := registry.engines.get(name)) and engine.detached:
        return registry.end(name, Phase.STOPPED, "its pod took another name")
    return None


def _others(registry: Registry, grant: Grant, name: str) -> dict[str, EngineRecord]:
    namesakes = registry.namesakes(name) if grant.pod else {}
    # A pod of another namespace may have the same name. An older release kept no owner.
    return {
        other: engine
        for other, engine in namesakes.items()
        if engine.owner == grant.owner or (not engine.owner and grant.covers(other))
    }
