"""The operator's raw input, the entries that change it, and the values and receipts that follow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property

from launchlink.model.declarations import Declaration
from launchlink.model.frozen import dataclass
from launchlink.model.phases import Word
from launchlink.model.values import Opaque, Untyped, Value, same, same_record, show, shown

# Runtime entries kept beyond those that still decide a field.
MAX_RUNTIME_HISTORY = 64

Respells = Callable[[str, str, Value, Value], bool]
"""Given a rule, a field, and its values before and after: whether the meaning is the same."""


class Origin(Word):
    OPERATOR = "operator"
    LOCAL = "local"  # Declared inside the engine's process.
    PREFER = "prefer"
    REQUIRE = "require"
    ENGINE = "engine"
    RUNTIME = "runtime"
    UNKNOWN = "unknown"  # An origin of a newer release.

    @property
    def declared(self) -> bool:
        return self in (Origin.LOCAL, Origin.PREFER, Origin.REQUIRE)


class Outcome(Word):
    PENDING = "pending"
    APPLIED = "applied"
    OVERRIDDEN = "overridden"
    REJECTED = "rejected"
    UNKNOWN = "unknown"  # An outcome of a newer release.


class RejectionCode(Word):
    """Records hold it as text, so that a code of a newer release gets through."""

    UNKNOWN_FIELD = "unknown_field"
    UNKNOWN_FEATURE = "unknown_feature"
    SECRET = "secret"
    NOT_ALLOWED = "not_allowed"
    BAD_VALUE = "bad_value"
    UNSUPPORTED = "unsupported"
    CONTRADICTION = "contradiction"


@dataclass(frozen=True)
class Entry:
    """The values that one source or rule laid over the operator's input."""

    source: str
    fields: Mapping[str, Value]
    origin: Origin = Origin.ENGINE
    name: str = ""
    feature: str = ""
    yielded: frozenset[str] = frozenset()
    """Fields that are not written, since the operator or a stronger declaration has them."""
    rejected: Mapping[str, str] = field(default_factory=dict)
    """Fields that are not written, each with the reason."""
    respelled: frozenset[str] = frozenset()
    """Fields whose value is the one before it, in the engine's own spelling or unit."""
    codes: Mapping[str, str] = field(default_factory=dict)
    """The code of each rejection."""

    __eq__ = same_record

    @property
    def written(self) -> Mapping[str, Value]:
        if not (self.yielded or self.rejected):
            return self.fields
        return {key: value for key, value in self.fields.items() if self.writes(key)}

    def writes(self, key: str) -> bool:
        """Whether it sets this field, and does not only name it."""
        return key in self.fields and key not in self.yielded and key not in self.rejected

    def rejecting(self, rejections: Mapping[str, tuple[str, str]]) -> Entry:
        """With these fields rejected too, each given with its code and its reason."""
        if not rejections:
            return self
        codes = {key: str(code) for key, (code, _) in rejections.items()}
        reasons = {key: reason for key, (_, reason) in rejections.items()}
        return replace(self, rejected={**self.rejected, **reasons}, codes={**self.codes, **codes})


@dataclass(frozen=True)
class Step:
    """One value that a field had on its way to the final one."""

    source: str
    origin: Origin
    value: Value
    written: bool = True

    __eq__ = same_record


@dataclass(frozen=True)
class Receipt:
    """What became of one declared field."""

    source: str
    name: str
    field: str
    origin: Origin
    declared: Value
    feature: str = ""
    outcome: Outcome = Outcome.PENDING
    effective: Value = None
    by: str = ""
    """If overridden: the rule or source that won."""
    reason: str = ""
    """If rejected: why."""
    replaced: Value = None
    """The operator's explicit value, if this declaration displaced one."""
    code: str = ""
    """If rejected: why, as a word for programs, such as "not_allowed"."""

    __eq__ = same_record

    @property
    def detail(self) -> str:
        if self.outcome is Outcome.OVERRIDDEN:
            return f"set to {show(self.effective)} by {self.by}"
        if self.outcome is not Outcome.APPLIED:
            return self.reason
        details = []
        if not same(self.effective, self.declared):
            details.append(f"the engine holds it as {show(self.effective)}")
        if self.replaced is not None:
            details.append(f"replaces the operator's {show(self.replaced)}")
        return ", and ".join(details)

    def __str__(self) -> str:
        verb = {Origin.REQUIRE: "requires", Origin.PREFER: "prefers"}.get(self.origin, "declares")
        wish = f"{self.field}={show(self.declared)}"
        if self.feature:
            wish = self.feature if self.field == self.feature else f"{wish} for {self.feature}"
        detail = f", {self.detail}" if self.detail else ""
        return f"{self.source} {verb} {wish}: {self.outcome}{detail}"


@dataclass(frozen=True)
class Resolution:
    """The operator's input, and the entries that lie over it in order."""

    raw: Mapping[str, Value]
    explicit: frozenset[str] = frozenset()
    entries: tuple[Entry, ...] = ()
    complete: bool = False
    """The engine's rules have all run. Until then a value may still change."""
    environment: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def fields(self) -> Mapping[str, Value]:
        """Each field's value. The last entry that writes it wins."""
        fields = dict(self.raw)
        for entry in self.entries:
            fields.update(entry.written)
        return fields

    def extended(self, entries: Iterable[Entry]) -> Resolution:
        """With these entries on top."""
        return replace(self, entries=_forget_old_overrides([*self.entries, *entries]))

    def with_rules(self, entries: Iterable[Entry], respells: Respells | None) -> Resolution:
        """Extended by these rules of the engine's, each marked with what it only respelled."""
        fields, marked = dict(self.fields), []
        for entry in entries:
            respelled = frozenset(
                key
                for key, value in entry.fields.items()
                if respells
                and key in fields
                and not (isinstance(value, Opaque) or same(fields[key], value))
                and respells(entry.source, key, fields[key], value)
            )
            marked.append(replace(entry, respelled=respelled) if respelled else entry)
            fields.update(entry.fields)
        return self.extended(marked)

    def as_shown(self) -> Resolution:
        """As a reader gets it from the service."""
        entries = tuple(replace(e, fields=_shown(e.fields)) for e in self.entries)
        return replace(self, raw=_shown(self.raw), entries=entries)

    def steps(self, key: str) -> list[Step]:
        """Each value that the field has had."""
        return story(key, self.raw[key], self.entries)

    @cached_property
    def receipts(self) -> tuple[Receipt, ...]:
        return tuple(self._receipt(entry, key) for entry, key in self._declared())

    def blockers(self) -> list[Receipt]:
        """The receipts that stop a boot: every rejection, and every requirement that was lost."""
        return [
            receipt
            for (entry, key), receipt in zip(self._declared(), self.receipts, strict=True)
            if receipt.outcome is Outcome.REJECTED
            or (receipt.outcome is Outcome.OVERRIDDEN and self._binds(entry, key))
        ]

    def _binds(self, entry: Entry, key: str) -> bool:
        at_runtime = winner(self.steps(key)).origin is Origin.RUNTIME
        return entry.origin is Origin.REQUIRE and entry.writes(key) and not at_runtime

    def in_effect(self, key: str, declared: Value) -> bool:
        """Whether the field has this value, in the flag's spelling and unit or in the engine's."""
        as_flag = held = self.raw[key]
        for entry in (entry for entry in self.entries if entry.writes(key)):
            value = entry.fields[key]
            if key not in entry.respelled and (entry.origin.declared or not same(value, held)):
                as_flag = value
            held = value
        # A number in another unit may equal the declared one only by chance.
        return same(as_flag, declared) or (isinstance(held, str) and same(held, declared))

    def overruled(self, key: str) -> bool:
        """Whether the engine's rules changed the value that they were given."""
        at_boot = tuple(entry for entry in self.entries if entry.origin is not Origin.RUNTIME)
        given = [e.fields[key] for e in at_boot if e.origin.declared and e.writes(key)]
        value = given[-1] if given else self.raw[key]
        return not replace(self, entries=at_boot).in_effect(key, value)

    def _declared(self) -> list[tuple[Entry, str]]:
        return [(e, key) for e in self.entries if e.origin.declared for key in sorted(e.fields)]

    def _receipt(self, entry: Entry, key: str) -> Receipt:
        value = entry.fields[key]
        declared = value.apparent if isinstance(value, Untyped) else value
        receipt = Receipt(
            entry.source, entry.name, key, entry.origin, shown(declared), entry.feature
        )
        if key in entry.rejected:
            reason, code = entry.rejected[key], entry.codes.get(key, "")
            return replace(receipt, outcome=Outcome.REJECTED, reason=reason, code=code)
        if not self.complete:
            return receipt
        effective = shown(self.fields[key])
        if not self.in_effect(key, declared):
            holder = winner(self.steps(key))
            unset = holder.origin is Origin.OPERATOR and key not in self.explicit
            by = "default" if unset else holder.source
            return replace(receipt, outcome=Outcome.OVERRIDDEN, effective=effective, by=by)
        displaced = key in self.explicit and entry.writes(key) and not same(self.raw[key], declared)
        replaced = shown(self.raw[key]) if displaced else None
        return replace(receipt, outcome=Outcome.APPLIED, effective=effective, replaced=replaced)


def story(key: str, raw: Value, entries: Iterable[Entry]) -> list[Step]:
    """The raw value, then each entry that names the field."""
    named = (entry for entry in entries if key in entry.fields)
    return [
        Step("operator", Origin.OPERATOR, raw),
        *(Step(e.source, e.origin, e.fields[key], e.writes(key)) for e in named),
    ]


def winner(steps: Sequence[Step]) -> Step:
    """The step that set the final value. A rule that only repeats a value does not count."""
    holder = steps[0]
    for step in steps[1:]:
        if step.written and (step.origin.declared or not same(step.value, holder.value)):
            holder = step
    return holder


def as_declared(declaration: Declaration) -> list[Entry]:
    """A declaration's entries before an engine has looked at it."""
    source, name = declaration.source, declaration.name
    entries = [
        Entry(source, declaration.prefer, Origin.PREFER, name),
        Entry(source, declaration.require, Origin.REQUIRE, name),
        *(
            Entry(source, {f.kind: True}, Origin.REQUIRE, name, f.kind)
            for f in declaration.features
        ),
    ]
    return [entry for entry in entries if entry.fields]


def pending(declarations: Iterable[Declaration]) -> tuple[Receipt, ...]:
    return Resolution({}, entries=tuple(e for d in declarations for e in as_declared(d))).receipts


def unanswered(
    declarations: Iterable[Declaration], receipts: Iterable[Receipt]
) -> set[tuple[str, str, str]]:
    """The source, name and key of each declared field and feature that has no receipt."""
    return {
        (declared.source, declared.name, key)
        for declared in declarations
        for key in (*declared.prefer, *declared.require, *(f.kind for f in declared.features))
    } - {(r.source, r.name, r.feature or r.field) for r in receipts}


def _shown(fields: Mapping[str, Value]) -> dict[str, Value]:
    return {key: shown(value) for key, value in fields.items()}


def _forget_old_overrides(entries: Sequence[Entry]) -> tuple[Entry, ...]:
    """Keeps a view bounded under, say, a weight update every minute."""
    kept: list[Entry] = []
    written: set[str] = set()
    for entry in reversed(entries):
        recent = len(kept) < MAX_RUNTIME_HISTORY
        if entry.origin is not Origin.RUNTIME or recent or not written >= entry.fields.keys():
            kept.append(entry)
        written |= entry.fields.keys()
    return tuple(reversed(kept))
