"""What an engine would make of some declarations, by what it has reported. No I/O.

Nobody has vouched for a report, and the service judges on its only loop, in other callers'
requests. So this is a boundary: an engine whose report makes the judgement fail, or would make it
slow, counts as one of which nothing is known. It is stale if its declarations have changed, and it
has no say in what `declare` refuses.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from launchlink.model.declarable import Declarable, next_boot, rejections
from launchlink.model.declarations import Declaration
from launchlink.model.restart import pending_of
from launchlink.model.values import Untyped, walk
from launchlink.model.view import Pending, View
from launchlink.service.telemetry.log import note
from launchlink.wire.declarable import declarable_in
from launchlink.wire.v1 import view_pb2
from launchlink.wire.views import decode_view

T = TypeVar("T")

# Bytes of a report that a judgement may read, counted each time. A real one reads some 30,000.
_MAX_EFFORT = 150_000


class Judge:
    """Of one engine. Its judgements share what they decode."""

    def __init__(self, message: view_pb2.View) -> None:
        self._message, self._view = message, decode_view(message)

    def pending(self, today: Sequence[Declaration]) -> tuple[Pending, ...]:
        """What a restart would change."""
        view = self._view
        boots = view.declarations, today
        found = self._judged(boots, lambda declarable: pending_of(view, declarable, today))
        if found is None:
            bare = View(name=view.name, mode=view.mode, declarations=view.declarations)
            return pending_of(bare, None, today)
        return found

    def rejections(
        self, declared: Declaration, sealed: Sequence[Declaration]
    ) -> dict[str, tuple[str, str]] | None:
        """What it would reject of one among the `sealed`. None if it cannot be judged."""

        def judge(declarable: Declarable | None) -> dict[str, tuple[str, str]]:
            return rejections(declared, next_boot(self._view, declarable, sealed, [declared]))

        return self._judged([sealed], judge)

    def _judged(
        self, boots: Sequence[Sequence[Declaration]], judge: Callable[[Declarable | None], T]
    ) -> T | None:
        try:
            if _effort(self._message, boots) <= _MAX_EFFORT:
                return judge(declarable_in(self._message))
            cause = "it would take too long"
        except Exception as error:
            cause = type(error).__name__  # Its text may quote the engine's values.
        note("not-judged", name=self._message.name, cause=cause)
        return None


def _effort(message: view_pb2.View, boots: Sequence[Sequence[Declaration]]) -> int:
    """Each part of a declared value meets its field's rule, and each feature its expansion."""
    resolution, own = message.resolution, decode_view(message).launch_declaration
    acceptance, fields = resolution.acceptance, resolution.fields
    rules = acceptance.fields
    declarations = [each for sealed in boots for each in (*sealed, own) if each]
    parts: dict[str, int] = {}
    for declaration in declarations:
        for key, value in declaration.fields.items():
            count = sum(1 for _ in walk(value.parsed if isinstance(value, Untyped) else value))
            parts[key] = parts.get(key, 0) + count
    expansions = [*acceptance.features.values(), *(e for e in resolution.history if e.feature)]
    largest = max((each.ByteSize() for each in expansions), default=0)
    return (
        acceptance.ByteSize()
        + message.state.launch_declaration.ByteSize()
        + sum(entry.ByteSize() for entry in resolution.history)
        + sum(fields[key].ByteSize() for key in parts if key in fields)
        + sum(count * rules[key].ByteSize() for key, count in parts.items() if key in rules)
        + sum(largest * len(declaration.features) for declaration in declarations)
    )
