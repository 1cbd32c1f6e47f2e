"""The SGLang plugin."""

import os


def register() -> None:
    """SGLang's entry point, called in each of its processes."""
    if not os.environ.get("LAUNCHLINK_ENGINE"):
        return
    try:
        from launchlink.adapters.sglang import plugin

        plugin.install()
    except Exception as error:
        # SGLang would log an Exception and boot on, without its declarations.
        raise SystemExit(f"launchlink cannot attach to this SGLang: {error}") from error
