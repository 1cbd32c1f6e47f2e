"""The service's log: one line for each event, in which text from callers is quoted."""

import json
import logging

from launchlink.model.errors import LaunchlinkError

log = logging.getLogger("launchlink.service")


def note(event: str, **facts: object) -> None:
    if log.isEnabledFor(logging.INFO):
        pairs = (f"{key}={json.dumps(fact)}" for key, fact in facts.items() if fact is not None)
        log.info("%s %s", event, " ".join(pairs))


def note_fault(event: str, error: Exception) -> None:
    """For work in the background, which has no caller to tell, and must go on."""
    if isinstance(error, LaunchlinkError):
        note(event, cause=str(error))
    else:
        log.error("%s failed", event, exc_info=error)
