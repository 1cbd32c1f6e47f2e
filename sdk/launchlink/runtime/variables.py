"""Which of the environment's variables an engine reads."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

# Kubernetes sets the first for each service, and images describe their build with the second.
_NOT_SETTINGS = re.compile(r"_(SERVICE_(HOST|PORT)|PORT_\d+_)|_(BUILD|IMAGE)_")


class Variables(NamedTuple):
    """Which variables an engine reads. The view shows those, and warns of misspelt ones."""

    pattern: str
    """Matches the names that matter to the engine, with those of the libraries under it."""
    prefixes: tuple[str, ...]
    """Of its own."""
    listed: Collection[str]
    """Its own list of them. It may read others."""
    source: str
    """The folder of its Python code."""

    def split(self, environment: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
        """Those that it reads, and the names that look like its own but are not."""
        found = {
            name: value
            for name, value in sorted(environment.items())
            if re.fullmatch(self.pattern, name) and not _NOT_SETTINGS.search(name)
        }
        dead = {
            name
            for name, value in found.items()
            if name.startswith(self.prefixes) and name not in self.listed and "tcp://" not in value
        }
        for file in self._files() if dead else ():
            code = file.read_bytes()
            dead -= {name for name in dead if f'"{name}"'.encode() in code}
            if not dead:
                break
        return {name: found[name] for name in found if name not in dead}, sorted(dead)

    def _files(self) -> Iterator[Path]:
        """Reading them all takes 0.3 s, and most variables are read in a folder of utilities."""
        root = Path(self.source)
        for pattern in ("utils/*.py", "*/utils/*.py", "**/*.py"):
            yield from root.glob(pattern)
