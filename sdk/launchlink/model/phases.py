"""The life of one incarnation."""

import enum

from launchlink.model.errors import WrongPhase


class Word(str, enum.Enum):
    """An enum that compares and prints as its text."""

    def __str__(self) -> str:
        return str(self.value)


class Phase(Word):
    RESOLVING = "resolving"
    RESOLVED = "resolved"
    READY = "ready"
    STANDBY = "standby"
    STOPPED = "stopped"
    FAILED = "failed"
    LOST = "lost"
    UNKNOWN = "unknown"  # A phase of a newer release.

    @property
    def ended(self) -> bool:
        return self in (Phase.STOPPED, Phase.FAILED)

    @property
    def live(self) -> bool:
        """Known to be running. A lost engine is neither live nor ended."""
        return self in (Phase.RESOLVING, Phase.RESOLVED, Phase.READY, Phase.STANDBY)


_EXITS = {Phase.STOPPED, Phase.FAILED, Phase.LOST}
# Reports coalesce, so a step forward may be skipped.
_NEXT: dict[Phase, set[Phase]] = {
    Phase.RESOLVING: {Phase.RESOLVED, Phase.READY, Phase.STANDBY, *_EXITS},
    Phase.RESOLVED: {Phase.READY, Phase.STANDBY, *_EXITS},
    Phase.READY: {Phase.STANDBY, *_EXITS},
    Phase.STANDBY: {Phase.READY, *_EXITS},
    Phase.LOST: set(Phase),
    Phase.STOPPED: set(),
    Phase.FAILED: set(),
}


def check_transition(old: Phase, new: Phase) -> None:
    if new is not old and new not in _NEXT[old]:
        raise WrongPhase(f"an engine that is {old} cannot become {new}")
