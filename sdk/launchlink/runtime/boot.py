"""The state of one boot: what it took, what was decided, and how it stands. No I/O.

Everything that enters passes the redactor, so `state` and `resolution` are safe to send.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from launchlink.model.declarable import Declarable
from launchlink.model.declarations import Declaration
from launchlink.model.endings import ended
from launchlink.model.errors import BootRefused, WrongPhase
from launchlink.model.facts import Facts, FactsIn, filled
from launchlink.model.notices import Notice, NoticeCode
from launchlink.model.phases import Phase, check_transition
from launchlink.model.places import Server
from launchlink.model.resolution import Entry, Origin, Resolution
from launchlink.model.schema import FieldSpec
from launchlink.model.secrets import Redactor
from launchlink.model.secrets.facts import without_secrets
from launchlink.model.state import MAX_REASON, State
from launchlink.model.values import Value, same, shown, valid_text
from launchlink.runtime.adapter import Decision, Input, Resolved
from launchlink.runtime.addresses import located
from launchlink.runtime.taken import Expand, Taken
from launchlink.runtime.unmasked import Unmasked
from launchlink.runtime.workers.messages import Message, Override
from launchlink.runtime.workers.reading import Reading
from launchlink.runtime.workers.tracker import WorkerTracker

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
        self.redactor = Redactor(given.schema)
        self.redactor.learn(environment)
        self.redactor.fields({"flags": list(command)})  # Some secrets are flags, and no field.
        fields = self.redactor.fields(given.raw)
        read, dead = given.variables.split(environment) if given.variables else ({}, [])
        raw = Resolution(fields, frozenset(given.explicit), environment=self._shown(read))
        self.resolution = raw.extended(self._entries(given.local, Origin.LOCAL))
        self.state = replace(state, launch_declaration=own and self._hidden(own))
        self._taken = Taken(state.kind, given, self.resolution, self.redactor, allowed, own)
        self._facts_in: FactsIn = lambda _: Facts()
        self._own_host: Callable[[], str] | None = None  # Set while the workers' facts are shown.
        self._open = False  # It takes requests, except while a worker has paused.
        self._declared: Mapping[str, Value] = {}  # What declared fields resolved to.
        self._notices = [
            Notice(
                f"the variable {name} is set, but the code of this version does not read it",
                NoticeCode.UNREAD_VARIABLE,
            )
            for name in dead
        ]

    @property
    def declarations(self) -> tuple[Declaration, ...]:
        """The declarations from the service and from whoever started this engine, weakest first."""
        return self._taken.declarations

    @property
    def sealed(self) -> tuple[Declaration, ...]:
        return self._taken.sealed

    @property
    def must_honour(self) -> bool:
        """Whether it must honour a declaration, and so may have to be stopped."""
        return self.state.mode == "enforce" and bool(self.declarations)

    @property
    def booting(self) -> bool:
        return self.state.phase in (Phase.RESOLVING, Phase.RESOLVED)

    def take(self, sealed: Iterable[Declaration]) -> None:
        self._taken.take(sealed)
        self._update(self.resolution)

    def declarable(self, expand: Expand) -> Declarable:
        return self._taken.declarable(expand)

    def admit(self, expand: Expand) -> list[Decision]:
        """What to write for the launchers, in order. Raises BootRefused for any rejection."""
        resolution, decisions = self._taken.apply(expand)
        self._update(resolution)
        self.enforce()
        return decisions

    def observe(self, expand: Expand) -> None:
        """In place of `admit`: the declarations get receipts, and write nothing."""
        self._taken.observe(expand)
        self._update()

    def resolved(self, resolved: Resolved | None) -> None:
        """Raises BootRefused if the engine's rules lost a requirement. None gives no fields."""
        if resolved is not None and self.schema:
            decided = self._decided(self.resolution, resolved.decisions)
            moved = {k: v for k, v in resolved.values.items() if v is not decided.fields[k]}
            held = self.redactor.fields(moved)
            unexplained = {k: v for k, v in held.items() if not same(v, decided.fields[k])}
            decided = self._decided(decided, [(resolved.stage, unexplained), *resolved.folded])
            self._facts_in = resolved.facts_in
            self._update(replace(decided, complete=True))
            self._declared = {r.field: r.effective for r in self.resolution.receipts}
        self.enforce()
        self._update(phase=Phase.RESOLVED)

    def settle(self) -> None:
        """Every worker has reported. Raises BootRefused if they changed a required field."""
        self.workers.complete = True
        self._follow_workers()
        self._update()
        self.enforce()

    def decide(self, source: str, fields: Mapping[str, object]) -> None:
        """One more of the engine's rules has run. `enforce` tells whether it lost a requirement."""
        self._update(self._decided(self.resolution, [(source, fields)]))

    def enforce(self) -> None:
        if blockers := self.resolution.blockers():
            raise BootRefused(blockers)

    def enter(self, phase: Phase, own_host: Callable[[], str] | None = None) -> None:
        """Given how to find this host's address, the view has the workers' facts from now on."""
        if self.state.detached:
            raise WrongPhase("a detached engine must be restored first")
        check_transition(self.state.phase, phase)
        self._own_host = functools.cache(own_host) if own_host else self._own_host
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
        elif isinstance(message, Notice):
            if message not in self._notices:
                self._notices.append(message)
                self._update()
        else:
            self.workers.hear(message)
            self._follow_workers()
            if self._open:
                self._follow_pauses(Phase.READY)
            else:
                self._update()

    def detach(self) -> None:
        """Drops the endpoints, since a restored copy will have others."""
        self._own_host = None
        self.enter(Phase.STANDBY)
        self._update(detached=True)

    def restored(self, host: str) -> None:
        self._update(detached=False, host=host)

    def end(self, failure: str) -> None:
        """It has failed if there is a reason or a worker crashed. Otherwise it has stopped."""
        self._open = False
        reason = self.redactor.message(self.workers.crash or failure)[:MAX_REASON]
        self._update(phase=Phase.FAILED if reason else Phase.STOPPED, reason=reason)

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

    def _facts(self) -> Facts:
        """What the workers say and, where they say nothing, what the fields tell."""
        reading, facts = Reading(), Facts()
        fields = Unmasked(self.resolution.fields)
        told = reading.fact("model, role or node", lambda: self._facts_in(fields)) or Facts()
        if self._own_host:
            facts = located(self.workers.facts(), self._own_host, self.workers.removed)
            # The fields tell only some terms. Beside a ready engine they would pass for all.
            told = replace(told, transfer=None)
            if told.server:
                facts = replace(facts, server=filled(facts.server or Server(), told.server))
        notices = dict.fromkeys([*self._notices, *told.notices, *facts.notices, *reading.notices])
        facts = filled(facts, replace(told, server=None))
        if facts.capacity:  # It repeats the role, for those who register an engine with a router.
            role = facts.role or facts.capacity.role
            capacity = replace(facts.capacity, role=role) if role else None
            facts = replace(facts, role=role, capacity=capacity)
        return replace(facts, notices=tuple(notices)[:_MAX_NOTICES])

    def _update(self, resolution: Resolution | None = None, **changes: Any) -> None:
        check_transition(self.state.phase, changes.get("phase", self.state.phase))
        changed, self.resolution = bool(resolution), resolution or self.resolution
        facts = without_secrets(self._facts(), self.redactor)
        receipts = self._taken.receipts(self.resolution)
        state = replace(self.state, **changes, **vars(facts), receipts=receipts)
        if state.phase.ended:
            state = ended(state, state.phase, state.reason)
        if changed or state != self.state:  # The driver reports when `state` is a new object.
            self.state = state
