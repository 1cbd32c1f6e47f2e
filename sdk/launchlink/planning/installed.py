"""Tells installed code from a file that a flag names, or that a model brings."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from launchlink.planning.job import CannotPlan

# transformers copies a model's code into this package, and some people put it on PYTHONPATH.
_MODELS_CODE = "transformers_modules"


class InstalledCode:
    """The modules and packages on Python's path. Make it before a job can add to that path.

    Other files in the path's folders do not count: models and the hub's cache can be there too.
    """

    def __init__(self) -> None:
        self.refusal: CannotPlan | None = None
        """Kept here, since an engine may swallow the error or wrap it in its own."""
        self._path = {place for folder in sys.path if folder for place in _spellings(folder)}
        self._at_first = _files_of_modules()
        # An editable package need not be on the path.
        self._packages = {
            place.parent
            for name, file in self._at_first.items()
            if "." not in name and file.endswith("__init__.py")
            for place in _spellings(file)
        }

    def new_modules(self) -> list[str]:
        """Those of its modules that this process has imported since."""
        files = _files_of_modules()
        return [name for name in files if name not in self._at_first and files[name] in self]

    def refuse_other_code(self) -> None:
        """From now on, this process raises CannotPlan where it would run any other file."""

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            file = getattr(arguments[0], "co_filename", "") if event == "exec" else ""
            if file and os.path.isfile(file) and file not in self:
                self.refuse(file)

        sys.addaudithook(audit)

    def refuse(self, file: str) -> NoReturn:
        self.refusal = CannotPlan(
            f"it needs the code in {file}, and a manifest's plan runs only installed packages. "
            "If you trust that code, plan the command itself"
        )
        raise self.refusal

    def __contains__(self, file: str) -> bool:
        return _MODELS_CODE not in file.split(os.sep) and any(
            place in self._packages or (place.parent in self._path and _is_module(place))
            for path in _spellings(file)
            for place in (path, *path.parents)
        )


def _is_module(place: Path) -> bool:
    """A plain folder counts only once it has been imported, as a namespace package."""
    return (
        place.is_file()
        or (place / "__init__.py").exists()
        or str(place) in getattr(sys.modules.get(place.name), "__path__", ())
    )


def _spellings(path: str) -> Iterator[Path]:
    yield Path(os.path.abspath(path))
    yield Path(os.path.realpath(path))


def _files_of_modules() -> dict[str, str]:
    # From __dict__, since a module's __getattr__ may import.
    files = {n: getattr(m, "__dict__", {}).get("__file__") for n, m in sys.modules.copy().items()}
    return {name: file for name, file in files.items() if isinstance(file, str)}
