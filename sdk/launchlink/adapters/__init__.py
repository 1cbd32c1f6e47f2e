"""The only code that imports engines and launchers."""

import importlib
import os
import re

_installed: set[str] = set()


def plug_in(adapter: str, kind: str, version: str, oldest: str = "0") -> None:
    """An engine's entry point, called in each of its processes. It runs `plugin.install()`.

    `adapter` is the adapter's package, and `oldest` the first release of the engine that it knows.
    """
    if not os.environ.get("LAUNCHLINK_ENGINE") or adapter in _installed:
        return
    why = f"{kind} {version} is too old: launchlink needs {oldest} or later"
    # A build from source may call itself 0.0.0.dev0, whatever its age.
    if "dev" in version or _numbers(version) >= _numbers(oldest):
        try:
            importlib.import_module(f"{adapter}.plugin").install()
            _installed.add(adapter)
            return
        except SystemExit:  # The plugin has stopped the boot, and said why.
            raise
        except Exception as error:
            why = f"its plugin cannot load: {type(error).__name__}: {error}"
    from launchlink.runtime.plugin import Plugin

    Plugin(kind, version).give_up(why)


def _numbers(version: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", version)), 0, 0][:3]
