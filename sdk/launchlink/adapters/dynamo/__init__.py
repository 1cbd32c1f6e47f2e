"""What launchlink knows of NVIDIA Dynamo."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from launchlink.adapters.dynamo.publishers import (
        follow,
        kv_event_publishers,
        model_type,
        registration,
    )
else:

    def __getattr__(name):
        # These need Dynamo itself. The other modules here are loaded where it is not installed.
        if name in __all__:
            return getattr(importlib.import_module(f"{__name__}.publishers"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["follow", "kv_event_publishers", "model_type", "registration"]
