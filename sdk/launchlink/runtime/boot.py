"""The state of one boot: what it took, what was decided, and how it stands. No I/O.

Everything that enters passes the redactor, so `state` and `resolution` are safe to send.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from launchlink.model.acceptance import Acceptance
from launchlink.model.admission import Admission
from launchlink.model.declarations import Declaration
from launchlink.model.errors import BootRefused, Unsupported, WrongPhase
from launchlink.model.features import FEATURES, Feature
from launchlink.model.kv import KvDescription
from launchlink.model.phases import Phase, check_transition
from launchlink.model.places import Server, Transfer
from launchlink.model.resolution import Entry, Origin, Receipt, Resolution, pending
from launchlink.model.schema import FieldSpec
from launchlink.model.secrets import Redactor
from launchlink.model.state import MAX_REASON, State
from launchlink.model.values import Value, real, same, shown, valid_text
from launchlink.runtime.adapter import Decision, Input, Resolved
from launchlink.runtime.workers.messages import Listening, Loras, Message, Override
from launchlink.runtime.workers.ranks import Rank, Serving
from launchlink.runtime.workers.tracker import WorkerTracker

Expand = Callable[[Feature, Mapping[str, Any], bool], Mapping[str, Any]]

_MAX_NOTICES = 50


class Boot:
    def __init__(
        self,
        state: State,
        given: Input,
        *,
        allowed: Collection[str] = (),
        own: Declaration | None = None,
        environment: Mapping[str, str],
        command: Sequence[str] = (),
    ) -> None:
        """`own` is from whoever started the engine. `command` only tells what is secret."""
        self.schema: Mapping[str, FieldSpec] = given.schema
        self.workers = WorkerTracker()
        self._respells = given.respells
        self._features = given.features
        self.redactor = Redactor(given.schema)
        self.redactor.learn(environment)
        self.redactor.fields({"flags": list(command)})  # Some secrets are flags, and no field.
        fields = self.redactor.fields(given.raw)
        read, dead = given.variables.split(environment) if given.variables else ({}, [])
        raw = Resolution(fields, frozenset(given.explicit), environment=self._shown(read))
        self.resolution = self._start = raw.extended(self._entries(given.local, Origin.LOCAL))
        self.state = replace(state, launch_declaration=own and self._hidden(own))
        self.sealed: tuple[Declaration, ...] = ()
        self._allowed = allowed
        self._own = own
        self._admitted = False
        self._observed: tuple[Entry, ...] = ()
        self._serving = Serving()
        self._open = False  # It takes requests, except while a worker has paused.
        self._declared: Mapping[str, Value] = {}  # What declared fields resolved to.
        self._notices = [
            f"the variable {name} is set, but the code of this version does not read it"
            for name in dead
        ]

    @property
    def declarations(self) -> tuple[Declaration, ...]:
        """The declarations from the service and from whoever started this engine, weakest first."""
        taken = (*self.sealed, self._own) if self._own else self.sealed
        return tuple(sorted(taken, key=lambda declaration: len(declaration.name)))

    @property
    def bound(self) -> bool:
        """Whether it must honour a declaration, and so may have to be stopped."""
        return self.state.mode == "enforce" and bool(self.declarations)

    @property
    def booting(self) -> bool:
        return self.state.phase in (Phase.RESOLVING, Phase.RESOLVED)

    def take(self, sealed: Iterable[Declaration]) -> None:
        self.sealed, self._admitted, self._observed = tuple(sealed), False, ()
        self._update(self.resolution)

    def acceptance(self, expand: Expand) -> Acceptance:
        """What it would accept from a launcher, so that the service can refuse a mistake."""
        fields = {
            key: spec
            for key, spec in self.schema.items()
            if spec.remote or spec.secret or key in self._allowed
        }
        admission = self._admission(expand, False, {})
        values = {key: real(value) for key, value in self._start.fields.items()}
        rejected: dict[str, str] = {}
        for kind, feature in FEATURES.items():
            if self._features is None:
                with contextlib.suppress(Exception):  # Then only a boot with it can tell.
                    rejected |= admission.expanded(Declaration("", ""), feature(), values).rejected
            elif feature not in self._features:
                rejected[kind] = f"not supported here: {self.state.kind} has no such feature"
        return Acceptance(fields, rejected)

    def admit(self, expand: Expand) -> list[Decision]:
        """What to write for the launchers, in order. Raises BootRefused for any rejection."""
        entries, made = self._admit(expand, apply=True)
        self._update(self._start.extended(entries))
        self.enforce()
        written = (
            {
                key: made[entry.feature, key] if entry.feature else copy.deepcopy(real(value))
                for key, value in entry.written.items()
            }
            for entry in entries
        )
        return [(e.source, fields) for e, fields in zip(entries, written, strict=True) if fields]

    def observe(self, expand: Expand) -> None:
        """In place of `admit`: the declarations get receipts, and write nothing."""
        entries, _ = self._admit(expand, apply=False)
        self._observed = tuple(replace(e, yielded=frozenset(e.fields)) for e in entries)
        self._update()

    def resolved(self, resolved: Resolved | None) -> None:
        """Raises BootRefused if the engine's rules lost a requirement. None gives no fields."""
        if resolved is not None and self.schema:
            decided = self._decided(self.resolution, resolved.decisions)
            moved = {k: v for k, v in resolved.values.items() if v is not decided.fields[k]}
            held = self.redactor.fields(moved)
            unexplained = {k: v for k, v in held.items() if not same(v, decided.fields[k])}
            decided = self._decided(decided, [(resolved.stage, unexplained), *resolved.folded])
            self._update(replace(decided, complete=True), node=resolved.node)
            self._declared = {r.field: r.effective for r in self.resolution.receipts}
        self.enforce()
        self._update(phase=Phase.RESOLVED)

    def settle(self) -> None:
        """Every worker has reported. Raises BootRefused if they changed a required field."""
        self.workers.complete = True
        self._follow_workers()
        self.enforce()

    def decide(self, source: str, fields: Mapping[str, object]) -> None:
        """One more of the engine's rules has run. `enforce` tells whether it lost a requirement."""
        self._update(self._decided(self.resolution, [(source, fields)]))

    def enforce(self) -> None:
        if blockers := self.resolution.blockers():
            raise BootRefused(blockers)

    def enter(self, phase: Phase, serving: Serving | None = None) -> None:
        if self.state.detached:
            raise WrongPhase("a detached engine must be restored first")
        check_transition(self.state.phase, phase)
        self._serving = serving or self._serving
        self._open = phase is Phase.READY
        self._follow_pauses(phase)

    def not_ready(self, why: str) -> None:
        if self.booting and not self.state.not_ready_because:
            self._update(not_ready_because=self.redactor.message(why)[:MAX_REASON])

    def override(self, source: str, fields: Mapping[str, object]) -> None:
        self._update(self.resolution.extended(self._entries([(source, fields)], Origin.RUNTIME)))

    def hear(self, message: Message) -> None:
        if isinstance(message, Override):
            self.override(*message)
        else:
            self.workers.hear(message)
            if (
                isinstance(message, Rank | Listening | Loras)
                and self.workers.describes
                and self._open
            ):
                self._serving = self.workers.serving()
            self._follow_workers()
            if self._open:
                self._follow_pauses(Phase.READY)

    def notice(self, text: str) -> None:
        if text not in self._notices:
            self._notices.append(text)
            self._update()

    def detach(self) -> None:
        """Drops the endpoints, since a restored copy will have others."""
        self.enter(Phase.STANDBY, Serving())
        self._update(detached=True)

    def restored(self, host: str) -> None:
        self._update(detached=False, host=host)

    def end(self, failure: str) -> None:
        """It has failed if there is a reason or a worker crashed. Otherwise it has stopped."""
        self._open = False
        reason = self.redactor.message(self.workers.crash or failure)[:MAX_REASON]
        self._update(phase=Phase.FAILED if reason else Phase.STOPPED, reason=reason, detached=False)

    def _admit(
        self, expand: Expand, apply: bool
    ) -> tuple[tuple[Entry, ...], dict[tuple[str, str], Any]]:
        """The declarations' entries, and the engine's own object for each field of a feature.

        An entry holds only the view of a value, which for a class is its name.
        """
        objects: dict[Feature, Mapping[str, Any]] = {}
        admitted = self._admission(expand, apply, objects).admit(self._start, self.declarations)
        self._admitted = True
        # Where two declarations have one feature, their fields agree, or one is rejected.
        made = {(f.kind, key): value for f in objects for key, value in objects[f].items()}
        return admitted.entries[len(self._start.entries) :], made

    def _admission(
        self, expand: Expand, apply: bool, objects: dict[Feature, Mapping[str, Any]]
    ) -> Admission:
        """It keeps in `objects` what each feature expands to."""

        def expand_once(feature: Feature, fields: Mapping[str, Value]) -> Mapping[str, Value]:
            try:
                plain = {key: real(value) for key, value in fields.items()}
                objects[feature] = objects.get(feature) or expand(feature, plain, apply)
            except Unsupported as error:
                raise Unsupported(self.redactor.message(str(error))) from None
            return self.redactor.fields(objects[feature])

        own = {**self._own.prefer, **self._own.require} if self._own else {}
        features = self._own.features if self._own else ()
        hide = self.redactor.fields
        return Admission(self.schema, self._allowed, expand_once, hide, own, features)

    def _shown(self, variables: Mapping[str, str]) -> dict[str, str]:
        clean = ((name, shown(value)) for name, value in self.redactor.fields(variables).items())
        return {name: value if isinstance(value, str) else "<redacted>" for name, value in clean}

    def _hidden(self, declaration: Declaration) -> Declaration:
        hide = self.redactor.fields
        return replace(
            declaration, require=hide(declaration.require), prefer=hide(declaration.prefer)
        )

    def _entries(self, decisions: Iterable[Decision], origin: Origin) -> list[Entry]:
        decisions = list(decisions)
        # Learn all secrets first: an earlier decision may contain one that only a later one
        # reveals.
        for _, fields in decisions[1:]:
            self.redactor.fields(fields)
        return [
            Entry(valid_text(str(source)), self.redactor.fields(fields), origin)
            for source, fields in decisions
            if fields
        ]

    def _decided(self, before: Resolution, decisions: Iterable[Decision]) -> Resolution:
        return before.with_rules(self._entries(decisions, Origin.ENGINE), self._respells)

    def _follow_pauses(self, phase: Phase) -> None:
        why = self.workers.why_paused if self._open else ""
        self._update(phase=Phase.STANDBY if why else phase, reason=why, not_ready_because="")

    def _follow_workers(self) -> None:
        news: dict[tuple[str, bool], dict[str, Value]] = {}
        for key, change in self.workers.news(self._declared).items():
            if key in self.schema and not same(self.resolution.fields[key], change.value):
                news.setdefault((change.source, change.at_run_time), {})[key] = change.value
        for (source, at_run_time), fields in news.items():
            if at_run_time:
                self.override(source, fields)
            else:
                self.decide(source, fields)
        self._update()

    def _receipts(self) -> tuple[Receipt, ...]:
        if not self._admitted:
            return tuple(
                replace(r, declared=shown(self.redactor.fields({r.field: r.declared})[r.field]))
                for r in pending(self.declarations)
            )
        observed = self._observed
        return (self.resolution.extended(observed) if observed else self.resolution).receipts

    def _completed(self, server: Server) -> Server:
        """Both engines keep these two as fields, which follow a weight update."""
        named, version = (
            shown(self.resolution.fields.get(key))
            for key in ("served_model_name", "weight_version")
        )
        models = server.models or ((named,) if isinstance(named, str) else ())
        version = server.weight_version or (version if isinstance(version, str) else None)
        hide = self.redactor.message
        return replace(
            server,
            models=tuple(map(hide, models)),
            loras=tuple(map(hide, server.loras)),
            weight_version=hide(version) if version else None,
        )

    def _without_secrets(self, kv: KvDescription) -> KvDescription:
        """A LoRA's key may be a path with a password in it. Masked, it would give wrong hashes."""
        if not (kv.hashing and (keys := kv.hashing.lora_keys)):
            return kv
        hide = self.redactor.message
        harmless = tuple(k for k in keys if (hide(k.name), hide(k.key)) == (k.name, k.key))
        return replace(kv, hashing=replace(kv.hashing, lora_keys=harmless))

    def _shown_transfer(self, transfer: Transfer) -> Transfer:
        terms = self.redactor.fields(transfer.terms)
        return replace(transfer, terms={key: shown(value) for key, value in terms.items()})

    def _update(self, resolution: Resolution | None = None, **changes: Any) -> None:
        check_transition(self.state.phase, changes.get("phase", self.state.phase))
        changed, self.resolution = bool(resolution), resolution or self.resolution
        serving = self.workers.corrected(self._serving)
        notices = dict.fromkeys([*self._notices, *serving.notices])
        state = replace(
            self.state,
            **changes,
            receipts=self._receipts(),
            kv=serving.kv and self._without_secrets(serving.kv),
            metrics=serving.metrics,
            capacity=serving.capacity,
            server=serving.server and self._completed(serving.server),
            transfer=serving.transfer and self._shown_transfer(serving.transfer),
            notices=tuple(map(self.redactor.message, list(notices)[:_MAX_NOTICES])),
        )
        if changed or state != self.state:  # The driver reports when `state` is a new object.
            self.state = state
