"""What a view no longer says once its engine has ended.

A lost engine has not ended: it may only be cut off from the service, and still serve.
"""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any, TypeVar

from launchlink.model.phases import Phase
from launchlink.model.state import State

S = TypeVar("S", bound=State)

# Nobody should dial an engine that has ended, or expect anything more of it.
UNTIL_IT_ENDS = ("kv", "metrics", "server", "not_ready_because", "detached")

_UNSET: dict[str, Any] = {f.name: f.default for f in fields(State) if f.name in UNTIL_IT_ENDS}


def ended(state: S, phase: Phase, reason: str) -> S:
    """The last state, or view, of an incarnation that is gone for good."""
    return replace(state, phase=phase, reason=reason, **_UNSET)
