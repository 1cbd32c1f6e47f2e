"""The kit's published configuration: read-only namespaces of plain attributes."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from launchlink.engine.pipeline import Draft, check_known
from launchlink.model.errors import InvalidInput
from launchlink.model.names import check_word
from launchlink.runtime.driver import Driver

# Overrides must reach watchers in the order in which they took effect.
_overriding = threading.RLock()


class Namespace:
    if TYPE_CHECKING:  # This is only for type checkers. At run time it would slow down every read.

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{name} is read-only: use config.override(source, {name}=...)")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{name} is read-only")


class Config(Namespace):
    """What runtime code asks, as in `config.exec.moe.backend`. It pickles to child processes."""

    def __init__(
        self,
        driver: Driver,
        values: Mapping[str, Any],
        namespaces: Mapping[str, str],
        derived: Mapping[str, Callable[[Any], Any]],
    ) -> None:
        paths = {key: f"{namespace}.{key}" for key, namespace in namespaces.items()}
        _check_paths([*paths.values(), *derived])
        vars(self).update(_boot=driver, _paths=paths, _derived=derived, _values={})
        self._write(values)

    def override(self, source: str, /, **fields: Any) -> None:
        """Changes fields in this process, and tells watchers."""
        check_known(check_word("source", source), fields, self._paths)
        with _overriding:
            self._write(fields)
            self._boot.override(source, fields)

    @contextlib.contextmanager
    def scoped(self, /, **fields: Any) -> Iterator[None]:
        """For tests: other values until the block ends. Watchers never see them."""
        check_known("scoped", fields, self._paths)
        before = {key: self._values[key] for key in fields}
        self._write(fields)
        try:
            yield
        finally:
            self._write(before)

    def __getstate__(self) -> dict[str, Any]:
        """A pickled copy reports its overrides through the channel."""
        return {**vars(self), "_boot": getattr(self._boot, "channel", self._boot)}

    def _write(self, fields: Mapping[str, Any]) -> None:
        values = {**self._values, **copy.deepcopy(dict(fields))}
        # Derived first: if one raises, nothing has changed.
        leaves = {path: derive(Draft(values)) for path, derive in self._derived.items()}
        leaves.update((self._paths[key], values[key]) for key in fields)
        vars(self)["_values"] = values
        for path, value in leaves.items():
            *parents, leaf = path.split(".")
            holder: Namespace = self
            for parent in parents:
                if not hasattr(holder, parent):
                    object.__setattr__(holder, parent, Namespace())
                holder = getattr(holder, parent)
            object.__setattr__(holder, leaf, value)


def _check_paths(paths: list[str]) -> None:
    parents = {
        path.rsplit(".", depth)[0] for path in paths for depth in range(1, path.count(".") + 1)
    }
    for path in paths:
        if path in parents or paths.count(path) > 1 or hasattr(Config, path.partition(".")[0]):
            raise InvalidInput(f"{path} collides with another name in the published namespaces")
