"""One whole, immutable state of one engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from datetime import datetime
from typing import Any

from launchlink.model.declarations import Declaration
from launchlink.model.errors import NoSuchField
from launchlink.model.frozen import dataclass
from launchlink.model.hints import unknown_field
from launchlink.model.names import respelled
from launchlink.model.notices import code_of
from launchlink.model.phases import Phase
from launchlink.model.record_json import json_writer
from launchlink.model.resolution import Entry, Origin, Receipt, Step, story, winner
from launchlink.model.state import State
from launchlink.model.values import Scalar, Value, same_record, show, to_json


@dataclass(frozen=True)
class Ending:
    """How an earlier incarnation ended."""

    incarnation: str
    phase: Phase
    reason: str
    failures: int
    """Incarnations in a row, up to this one, that failed or were lost."""


@dataclass(frozen=True)
class Pending:
    """A field or feature that a restart would change."""

    field: str
    now: Value
    next: Value
    """What would be asked for. The engine's rules may still change it."""
    source: str
    """Who would ask: a source, "operator", or "default" if the engine would choose."""

    __eq__ = same_record

    def __str__(self) -> str:
        chosen = "what the engine chooses" if self.source == "default" else show(self.next)
        return f"{self.field} from {show(self.now)} to {chosen}"


@dataclass(frozen=True, kw_only=True)
class View(State):
    """One whole state of one engine. `view["page_size"]` raises NoSuchField if it has none."""

    name: str
    incarnation: str = ""
    epoch: str = ""
    revision: int = 0
    attached_revision: int = 0
    attached_at: datetime | None = None
    updated_at: datetime | None = None
    """Both times are by the service's clock."""
    launch_id: str = ""
    declarations: tuple[Declaration, ...] = ()
    stale: bool = False
    pending: tuple[Pending, ...] = ()
    """What a restart would change. It is `stale` if there is anything."""
    previous: Ending | None = None
    plan: bool = False
    """No engine runs with this: it is what one would resolve."""
    assumed: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    """These two say how far a plan, or a view from `/server_info`, can be trusted."""

    # A summary has none of these.
    fields: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """What the engine runs with. Empty until it has resolved."""
    raw: Mapping[str, Any] = field(default_factory=dict, repr=False)
    explicit: frozenset[str] = field(default=frozenset(), repr=False)
    """The fields that the operator passed."""
    namespaces: Mapping[str, str] = field(default_factory=dict, repr=False)
    history: Sequence[Entry] = field(default=(), repr=False)
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables that are set and that the engine reads."""

    __eq__ = same_record
    __iter__ = None  # Else Python would try view[0], view[1] and so on.

    def __getitem__(self, key: str) -> Any:
        return self.fields[self._known(key, self.fields)]

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and (key in self.fields or respelled(key) in self.fields)

    def namespace(self, path: str) -> dict[str, Any]:
        """The resolved fields in a namespace, such as "exec.moe", and in those below it.

        Raises NoSuchField if there are none.
        """
        inside = [k for k, home in self.namespaces.items() if f"{home}.".startswith(f"{path}.")]
        if not inside:
            known = ", ".join(sorted(set(self.namespaces.values()))) or "none in this view"
            raise NoSuchField(f"{self.name} has no namespace {path!r}; it has {known}")
        return {key: self[key] for key in inside}

    def explain(self, key: str) -> Explanation:
        """How a field came by its value. Raises NoSuchField."""
        key = self._known(key, self.raw)
        if self.mode == "outside" and key not in self.explicit:  # Its rules may have set it.
            return Explanation(
                key, (Step("unknown", Origin.UNKNOWN, self.raw[key]),), True, True, ()
            )
        steps = story(key, self.raw[key], self.history)
        receipts = tuple(receipt for receipt in self.receipts if receipt.field == key)
        return Explanation(key, tuple(steps), key in self.explicit, key in self.fields, receipts)

    def _known(self, spelling: str, fields: Mapping[str, Any]) -> str:
        if spelling in fields:
            return spelling
        if (key := respelled(spelling)) in fields:
            return key
        if fields:
            raise NoSuchField(f"{key}: {unknown_field(key, fields)}")
        why = "has not resolved" if self.raw else "has reported none, or this view is a summary"
        raise NoSuchField(f"no value for {key}: {self.name} is {self.phase} and {why}")

    def to_json(self) -> dict[str, Any]:
        """As `launchlink get --json` prints it."""
        codes = list(map(code_of, self.notices))
        # People look for the name first.
        return {"name": self.name, **json_writer(View)(self), "notice_codes": codes}


@dataclass(frozen=True)
class Explanation:
    """How one field came by its value."""

    field: str
    steps: tuple[Step, ...]
    """The raw input first, then each entry that names the field."""
    explicit: bool
    resolved: bool
    receipts: tuple[Receipt, ...]

    @property
    def value(self) -> Value:
        return winner(self.steps).value

    def of_key(self, key: Scalar) -> Explanation | None:
        """The same story for one key of a map. None if the map ends up without it."""
        if not isinstance(self.value, dict) or key not in self.value:
            return None
        steps = (
            replace(step, value=step.value.get(key) if isinstance(step.value, dict) else None)
            for step in self.steps
        )
        return replace(self, steps=tuple(steps))

    @property
    def source(self) -> str:
        """Who is behind the value: a source, a rule, "operator" or "default"."""
        return self._who(winner(self.steps))

    def _who(self, step: Step) -> str:
        return "default" if step is self.steps[0] and not self.explicit else step.source

    def __str__(self) -> str:
        value = f"= {show(self.value)}" if self.resolved else "is not resolved"
        lines = [f"{self.field} {value}"]
        width = min(40, max(len(show(step.value)) for step in self.steps))
        for number, step in enumerate(self.steps, 1):
            how = f" ({step.origin}{'' if step.written else ', not taken'})" if number > 1 else ""
            lines.append(f"  {number}. {show(step.value):{width}}  {self._who(step)}{how}")
        return "\n".join([*lines, *map(str, self.receipts)])

    def to_json(self) -> dict[str, Any]:
        """As `launchlink explain --json` prints it."""
        return {
            "field": self.field,
            **({"value": to_json(self.value)} if self.resolved else {}),
            "source": self.source,
            "explicit": self.explicit,
            "steps": list(map(json_writer(Step), self.steps)),
            "receipts": list(map(json_writer(Receipt), self.receipts)),
        }
