"""Hooks that see a pause in the main process. One that aborts requests reaches no scheduler."""

from __future__ import annotations

import sys
from typing import Any

from launchlink.adapters import STANDBY, Original
from launchlink.adapters.sglang.child_process import PAUSED
from launchlink.adapters.sglang.main_process import main


def in_tokenizer(original: Original, manager: Any, *args: Any, **kwargs: Any) -> Any:
    return main.after(original(manager, *args, **kwargs), lambda: _tell(manager.is_pause), STANDBY)


def in_router(original: Original, router: Any, *args: Any, **kwargs: Any) -> Any:
    """The router of several tokenizer workers keeps no state. It builds a message for them."""
    module: Any = sys.modules[type(router).__module__]
    message = module.PauseContinueBroadcastReq

    def noted(**fields: Any) -> Any:
        with main.attempt(STANDBY):
            _tell(fields["is_pause"])
        return message(**fields)

    module.PauseContinueBroadcastReq = noted
    return original(router, *args, **kwargs)


def _tell(paused: bool) -> None:
    if main.phase.live:  # Else this is one of those workers.
        main.channel.paused("tokenizer", PAUSED if paused else "")
