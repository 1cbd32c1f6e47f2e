"""One boot of any engine: what it took, what it decided and how it stands.

The kit and the adapters all drive this. It is the only way to the service, and it removes secrets.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import copy
import functools
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from launchlink.model.admission import Admission, Unsupported
from launchlink.model.declarations import Declaration
from launchlink.model.errors import BootRefused, InvalidInput, WrongPhase
from launchlink.model.features import Feature
from launchlink.model.phases import Phase, check_transition
from launchlink.model.resolution import Entry, Origin, Receipt, Resolution, pending
from launchlink.model.schema import FieldSpec
from launchlink.model.secrets import Redactor, for_children
from launchlink.model.values import Value, real, same, shown, valid_text
from launchlink.model.view import MAX_REASON, State, View
from launchlink.runtime.checkpoints import wait_until_grpc_is_gone
from launchlink.runtime.settings import Settings
from launchlink.runtime.workers.mailbox import Mailbox
from launchlink.runtime.workers.ranks import Serving
from launchlink.runtime.workers.relay import Gone, Relay, reason_for
from launchlink.runtime.workers.tracker import Message, WorkerTracker

if TYPE_CHECKING:
    from launchlink.runtime.service_reporter import ServiceReporter

log = logging.getLogger("launchlink")

Decision = tuple[str, Mapping[str, Any]]
"""A source and its fields, as the engine's own objects."""


class Boot:
    def __init__(
        self,
        settings: Settings | None,
        kind: str,
        version: str,
        schema: Mapping[str, FieldSpec],
        raw: Mapping[str, object],
        explicit: Collection[str],
    ) -> None:
        """Attaches and seals, unless there are no settings."""
        self._allowed = settings.allow if settings else frozenset()
        self._schema = schema
        self.redactor = Redactor(schema)
        self.redactor.learn(os.environ)
        self.redactor.fields({"flags": sys.argv})  # Some secrets are flags, and no field.
        self._lock = threading.RLock()
        self._process = os.getpid()
        self.workers = WorkerTracker()
        self.on_message: Callable[[], None] = lambda: None
        """Called after each message from a child."""
        self.state = State(kind=kind, version=version)
        self.resolution = Resolution(self.redactor.fields(raw), frozenset(explicit))
        self._sealed: tuple[Declaration, ...] = ()
        self._own = settings.declaration if settings else None
        self.mail_folder = ""
        self._attachment: ServiceReporter | None = None
        self._namespaces = {key: spec.namespace for key, spec in schema.items()}
        if settings:
            self._attachment = self._new_attachment(settings)
            self._sealed = self._attachment.attach()
            self._open_mailbox()
            self._update(
                receipts=self._pending(),
                host=socket.gethostname(),
                launch_declaration=self._own and self._hidden(self._own),
            )
            self._start()
            self._attachment.await_session()
            atexit.register(self._at_exit)

    @property
    def here(self) -> bool:
        """False in a forked child, which must leave the connection alone."""
        return os.getpid() == self._process

    @property
    def declarations(self) -> tuple[Declaration, ...]:
        """The service's, and that of whoever started this engine. The weakest comes first."""
        taken = (*self._sealed, self._own) if self._own else self._sealed
        return tuple(sorted(taken, key=lambda declaration: len(declaration.name)))

    @functools.cached_property
    def secrecy(self) -> Mapping[str, FieldSpec]:
        """For a child's Relay, so that it hides what this process does. It holds no secret."""
        return for_children(self._schema)

    def assume(self, declaration: Declaration) -> None:
        """For a plan, which has no service. Whoever plans is the operator, and may set anything."""
        self._own = None if declaration.empty else declaration
        self._update(receipts=self._pending())

    def admit(
        self,
        schema: Mapping[str, FieldSpec],
        local: Iterable[Decision],
        expand: Callable[[Feature, Mapping[str, Value]], Mapping[str, Any]],
    ) -> list[Decision]:
        """What to write for the launchers, in order. Raises BootRefused for any rejection.

        `local` was declared inside this process, and comes first.
        """
        # An entry holds only the view of a value. The engine gets the object, such as a class.
        objects: dict[Feature, Mapping[str, Any]] = {}

        def expand_once(feature: Feature, fields: Mapping[str, Value]) -> Mapping[str, Value]:
            try:
                objects[feature] = objects.get(feature) or expand(feature, fields)
            except Unsupported as error:
                raise Unsupported(self.redactor.message(str(error))) from None
            return self.redactor.fields(objects[feature])

        start = self.resolution.extended(self._entries(local, Origin.LOCAL))
        own = {**self._own.prefer, **self._own.require} if self._own else {}
        admission = Admission(schema, self._allowed, expand_once, self.redactor.fields, own)
        self._update(admission.admit(start, self.declarations))
        self._enforce()
        # Where two declarations have one feature, their fields agree, or the boot has stopped.
        made = {(f.kind, key): value for f in objects for key, value in objects[f].items()}
        decisions: list[Decision] = []
        for entry in self.resolution.entries[len(start.entries) :]:
            if written := {
                key: made[entry.feature, key] if entry.feature else copy.deepcopy(real(value))
                for key, value in entry.written.items()
            }:
                decisions.append((entry.source, written))
        return decisions

    def beyond(
        self, decisions: Iterable[Decision], source: str, actual: Mapping[str, Any]
    ) -> Decision:
        """One more decision, for whatever the engine holds that these do not account for."""
        expected = self.resolution.extended(self._entries(decisions, Origin.ENGINE)).fields
        clean = self.redactor.fields(actual)
        return source, {key: actual[key] for key in actual if not same(clean[key], expected[key])}

    def resolved(self, decisions: Iterable[Decision]) -> None:
        """Adds the engine's own decisions. Raises BootRefused if they lose a requirement."""
        resolution = self.resolution.extended(self._entries(decisions, Origin.ENGINE))
        self._update(replace(resolution, complete=True))
        self._enforce()
        self._update(phase=Phase.RESOLVED)

    def settle(self) -> None:
        """Hears the ranks out. Raises BootRefused if they lost a requirement while they started."""
        self.collect()
        with self._lock:
            self.workers.complete = True
            self._follow_crew()
        self._enforce()

    def serve(self, own_host: Callable[[], str]) -> None:
        """Ready, as its ranks describe themselves. `own_host` stands in for a wildcard."""
        with self._lock:
            self.enter(Phase.READY, self.workers.serving(own_host))

    def enter(self, phase: Phase, serving: Serving | None = None) -> None:
        if self.state.detached:
            raise WrongPhase("a detached engine must be restored first")
        self._update(phase=phase, **(vars(serving) if serving else {}))

    def override(self, source: str, fields: Mapping[str, object]) -> None:
        if not self.here:
            if self.mail_folder:
                Relay(self.mail_folder, self._schema).override(source, fields)
            return
        self.collect()  # What children did before this must not land after it.
        self._override(source, fields)

    def view(self, **identity: Any) -> View:
        """For a plan, which has no service to ask."""
        resolution = self.resolution.as_shown()
        return View(
            **identity,
            **vars(self.state),
            declarations=self.declarations,
            fields=resolution.fields if resolution.complete else {},
            raw=resolution.raw,
            explicit=resolution.explicit.intersection(resolution.raw),
            namespaces=self._namespaces,
            history=resolution.entries,
        )

    def collect(self) -> None:
        """Hears all that children have said so far."""
        if self._attachment:
            self._mailbox.collect()

    def leave_for_children(self, name: str, item: object) -> None:
        self._mailbox.pin(name, item)

    def flush(self, timeout: float) -> bool:
        return not self._attachment or self._attachment.flush(timeout)

    def detach(self) -> None:
        """Before a checkpoint: reports standby, then leaves no socket or thread of gRPC's."""
        if self.state.detached:
            return
        self.collect()
        # No copy of the snapshot will be at these endpoints.
        self._update(phase=Phase.STANDBY, detached=True, **vars(Serving()))
        if self._attachment:
            self._attachment.flush()
            self._attachment.close()
            self._mailbox.pause()
            wait_until_grpc_is_gone()

    def restored(self, environment: Mapping[str, str]) -> None:
        """After a restore: a new incarnation, in standby. Never waits, and never fails."""
        if not self.state.detached:
            raise WrongPhase("only an engine that detached for a checkpoint can be restored")
        if self._attachment and not self.here:  # A fork: it has no children, and many siblings.
            self._open_mailbox()
        attached, self._attachment, self._process = self._attachment, None, os.getpid()
        try:
            if attached and (settings := Settings.read(environment)):
                self._attachment = self._new_attachment(settings)
                self._attachment.inherit(self._sealed)
        except InvalidInput as error:
            log.warning("launchlink: the restored engine serves unlisted: %s", error)
        self._update(detached=False, host=socket.gethostname())
        self._start()

    def end(self, failure: str = "") -> None:
        """Failed, given a reason or after a child's crash; else stopped. Safe to repeat."""
        if not self.here:
            return
        self.collect()  # Which also waits for an end that a child's message has begun.
        reason = self.redactor.message(self.workers.crash or failure)[:MAX_REASON]
        with self._lock:
            if self.state.phase.ended:
                return
            hung_up = self.state.detached
            phase = Phase.FAILED if reason else Phase.STOPPED
            self._update(phase=phase, reason=reason, detached=False)
        if hung_up:
            self._start()
        if self._attachment:
            self._attachment.flush()
            self._attachment.close()
            self._mailbox.close()
            atexit.unregister(self._at_exit)

    def exit(self, failure: str) -> None:
        """Ends it as its process goes, which before it was ready is a failure in itself."""
        if self.here:
            self.collect()
        booting = self.state.phase in (Phase.RESOLVING, Phase.RESOLVED)
        self.end(failure or ("exited before it was ready" if booting else ""))

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """An error in the block ends the boot, and becomes its reason."""
        try:
            yield
        except BaseException as error:
            self.end(failure_in(error))
            raise

    def _new_attachment(self, settings: Settings) -> ServiceReporter:
        # Not at the top: child processes, and engines that do not attach, load no gRPC.
        from launchlink.runtime.service_reporter import ServiceReporter

        return ServiceReporter(settings, self.state, self._namespaces)

    def _open_mailbox(self) -> None:
        self._mailbox = Mailbox(self._receive)
        self.mail_folder = str(self._mailbox.name)

    def _start(self) -> None:
        if self._attachment:
            self._attachment.start()
            self._mailbox.start()

    def _at_exit(self) -> None:
        at_prompt = hasattr(sys, "ps1")  # There, an uncaught error ends nothing.
        self.exit(failure_in(None if at_prompt else getattr(sys, "last_value", None)))

    def _hidden(self, declaration: Declaration) -> Declaration:
        hide = self.redactor.fields
        return replace(
            declaration, require=hide(declaration.require), prefer=hide(declaration.prefer)
        )

    def _pending(self) -> tuple[Receipt, ...]:
        return tuple(
            replace(r, declared=shown(self.redactor.fields({r.field: r.declared})[r.field]))
            for r in pending(self.declarations)
        )

    def _entries(self, decisions: Iterable[Decision], origin: Origin) -> list[Entry]:
        decisions = list(decisions)
        for _, fields in decisions[1:]:  # An earlier one may repeat what a later one gives away.
            self.redactor.fields(fields)
        return [
            Entry(valid_text(str(s)), self.redactor.fields(fields), origin)
            for s, fields in decisions
            if fields
        ]

    def _enforce(self) -> None:
        if blockers := self.resolution.blockers():
            raise BootRefused(blockers)

    def _receive(self, message: Entry | Message) -> None:
        with self._lock:
            if isinstance(message, Entry):
                self._override(message.source, message.fields)
            else:
                self.workers.hear(message)
                self._follow_crew()
            if self.workers.corrected(self.state) != self.state:
                self._update()
        if isinstance(message, Gone) and not self.workers.ranks:
            self.exit("")
        self.on_message()

    def _override(self, source: str, fields: Mapping[str, object]) -> None:
        with self._lock:
            entries = self._entries([(source, fields)], Origin.RUNTIME)
            self._update(self.resolution.extended(entries))

    def _follow_crew(self) -> None:
        news: dict[tuple[str, Origin], dict[str, Value]] = {}
        for key, change in self.workers.news().items():
            if not same(self.resolution.fields[key], change.value):
                news.setdefault((change.source, change.origin), {})[key] = change.value
        if news:
            entries = [
                e for (s, origin), f in news.items() for e in self._entries([(s, f)], origin)
            ]
            serving = vars(self.workers.serving()) if self.state.kv else {}
            self._update(self.resolution.extended(entries), **serving)

    def _update(self, resolution: Resolution | None = None, **changes: Any) -> None:
        with self._lock:
            check_transition(self.state.phase, changes.get("phase", self.state.phase))
            if resolution:
                changes["receipts"] = resolution.receipts
            if "notices" in changes:
                changes["notices"] = tuple(map(self.redactor.message, changes["notices"]))
            state = self.workers.corrected(replace(self.state, **changes))
            resolution = resolution or self.resolution
            if self._attachment and self.here:
                self._attachment.report(state, resolution)
            self.state, self.resolution = state, resolution


def failure_in(error: BaseException | None) -> str:
    """Empty for the ways in which a program is asked to stop."""
    asked = isinstance(error, KeyboardInterrupt | asyncio.CancelledError) or (
        isinstance(error, SystemExit) and not error.code
    )
    return "" if error is None or asked else reason_for(error)
