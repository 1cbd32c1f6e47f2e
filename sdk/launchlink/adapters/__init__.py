"""The only code that imports engines and launchers."""

import importlib
import os


def plug_in(adapter: str) -> None:
    """An engine's entry point, called in each of its processes."""
    if not os.environ.get("LAUNCHLINK_ENGINE"):
        return
    try:
        importlib.import_module(f"{adapter}.plugin").install()
    except Exception as error:
        # The engine might log an Exception and boot on, without its declarations.
        raise SystemExit(f"launchlink cannot attach to this engine: {error}") from error
