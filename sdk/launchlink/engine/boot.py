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

from launchlink.engine.mailbox import Mailbox
from launchlink.engine.ranks import Change, Rank, Serving, agreed, combine
from launchlink.engine.relay import Crash, Gone, Listening, Relay, reason_for
from launchlink.engine.settings import Settings
from launchlink.model.admission import Admission, Unsupported
from launchlink.model.declarations import Declaration
from launchlink.model.errors import BootRefused, InvalidInput, WrongPhase
from launchlink.model.features import Feature
from launchlink.model.phases import Phase, check_transition
from launchlink.model.precedence import seal
from launchlink.model.resolution import Entry, Origin, Resolution, pending
from launchlink.model.schema import FieldSpec
from launchlink.model.secrets import Redactor
from launchlink.model.values import Value, same, valid_text
from launchlink.model.view import MAX_REASON, State, View

if TYPE_CHECKING:
    from launchlink.engine.attachment import Attachment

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
        self.redactor = Redactor()
        self.redactor.learn(os.environ)
        self.redactor.fields({"flags": sys.argv})  # Some secrets are flags, and no field.
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._crash = ""
        self._ranks: dict[int, Rank] = {}
        self._agreed: dict[str, Change] | None = None  # None until all ranks have spoken.
        self._own_host: Callable[[], str] | None = None
        self._expected, self._awaits_front_end = 0, False
        self._then: Callable[[], None] | None = None
        self.state = State(kind=kind, version=version)
        self.resolution = Resolution(self.redactor.fields(raw), frozenset(explicit))
        self.declarations: tuple[Declaration, ...] = ()
        self.mail_folder = ""
        self._attachment: Attachment | None = None
        self._namespaces = {key: spec.namespace for key, spec in schema.items()}
        if settings:
            self._attachment = self._new_attachment(settings)
            self.declarations = self._attachment.attach()
            self._open_mailbox()
            self._update(receipts=pending(self.declarations), host=socket.gethostname())
            self._start()
            atexit.register(self._at_exit)

    @property
    def here(self) -> bool:
        """False in a forked child, which must leave the connection alone."""
        return os.getpid() == self._process

    def assume(self, declaration: Declaration) -> None:
        """For a plan, which has no service. Whoever plans is the operator, and may set anything."""
        self.declarations = seal(declaration.name, [declaration])
        self._allowed = frozenset({*declaration.require, *declaration.prefer})
        self._update(receipts=pending(self.declarations))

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
        self._update(Admission(schema, self._allowed, expand_once).admit(start, self.declarations))
        self._enforce()
        features = {(d.source, d.name, f.kind): f for d in self.declarations for f in d.features}
        decisions: list[Decision] = []
        for entry in self.resolution.entries[len(start.entries) :]:
            feature = features.get((entry.source, entry.name, entry.feature))
            values = objects[feature] if feature else copy.deepcopy(entry.fields)
            if written := {key: values[key] for key in entry.fields if entry.writes(key)}:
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
        self._settle()

    @property
    def has_ranks(self) -> bool:
        return bool(self._ranks)

    @property
    def awaits_ranks(self) -> bool:
        return self._then is not None and len(self._ranks) < self._expected

    def expect(self, ranks: int, front_end: bool, then: Callable[[], None]) -> None:
        """For an engine whose main process is not told when it is up.

        Calls `then` once this many ranks have spoken, and a front end listens if there is one.
        """
        self._expected, self._awaits_front_end, self._then = ranks, front_end, then

    def serve(self, own_host: Callable[[], str]) -> None:
        """Ready, as its ranks describe themselves. `own_host` stands in for a wildcard."""
        with self._lock:
            self._own_host = functools.cache(own_host)
            self.enter(Phase.READY, combine(self._ranks.values(), self._own_host))

    def enter(self, phase: Phase, serving: Serving | None = None) -> None:
        if self.state.detached:
            raise WrongPhase("a detached engine must be restored first")
        self._update(phase=phase, **(vars(serving) if serving else {}))

    def override(self, source: str, fields: Mapping[str, object]) -> None:
        if not self.here:
            if self.mail_folder:
                Relay(self.mail_folder).override(source, fields)
            return
        self.collect()  # What children did before this must not land after it.
        with self._lock:
            self._update(
                self.resolution.extended(self._entries([(source, fields)], Origin.RUNTIME))
            )

    def view(self, **identity: Any) -> View:
        """For a plan, which has no service to ask."""
        resolution = self.resolution
        return View(
            **identity,
            **vars(self.state),
            declarations=self.declarations,
            fields=resolution.fields if resolution.complete else {},
            raw=resolution.raw,
            explicit={key: key in resolution.explicit for key in resolution.raw},
            namespaces=self._namespaces,
            history=resolution.entries,
        )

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
            self._attachment.wait_until_grpc_is_gone()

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
                self._attachment.inherit(self.declarations)
        except InvalidInput as error:
            log.warning("launchlink: the restored engine serves unlisted: %s", error)
        self._update(detached=False, host=socket.gethostname())
        self._start()

    def end(self, failure: str = "") -> None:
        """Failed, given a reason or after a child's crash; else stopped. Safe to repeat."""
        if not self.here:
            return
        self.collect()  # Which also waits for an end that a child's message has begun.
        reason = self.redactor.message(self._crash or failure)[:MAX_REASON]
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

    def _new_attachment(self, settings: Settings) -> Attachment:
        # Not at the top: child processes, and engines that do not attach, load no gRPC.
        from launchlink.engine.attachment import Attachment

        return Attachment(settings, self.state, self._namespaces)

    def _open_mailbox(self) -> None:
        self._mailbox = Mailbox(self._receive)
        self.mail_folder = str(self._mailbox.folder)

    def _start(self) -> None:
        if self._attachment:
            self._attachment.start()
            self._mailbox.start()

    def _at_exit(self) -> None:
        at_prompt = hasattr(sys, "ps1")  # There, an uncaught error ends nothing.
        self.exit(failure_in(None if at_prompt else getattr(sys, "last_value", None)))

    def _entries(self, decisions: Iterable[Decision], origin: Origin) -> list[Entry]:
        return [
            Entry(valid_text(str(s)), self.redactor.fields(fields), origin)
            for s, fields in decisions
            if fields
        ]

    def _enforce(self) -> None:
        if blockers := self.resolution.blockers():
            raise BootRefused(blockers)

    def collect(self) -> None:
        if self._attachment:
            self._mailbox.collect()

    def _receive(self, message: Entry | Rank | Crash | Gone | Listening) -> None:
        with self._lock:
            match message:
                case Entry(source, fields):
                    entries = self._entries([(source, fields)], Origin.RUNTIME)
                    self._update(self.resolution.extended(entries))
                case Rank():
                    self._ranks[message.id] = message
                    self._follow_ranks()
                case Crash(reason):
                    self._crash = self._crash or reason
                case Gone(rank):
                    self._ranks.pop(rank, None)
                case Listening():
                    self._awaits_front_end = False
        if isinstance(message, Gone) and not self._ranks:
            self.exit("")
        elif self._then and not self.awaits_ranks:
            with contextlib.suppress(BootRefused):  # The rank that lost it stops the engine.
                self._settle()
                if not self._awaits_front_end:
                    then, self._then = self._then, None
                    then()

    def _settle(self) -> None:
        with self._lock:
            if self._agreed is None:
                self._agreed = {}
                self._follow_ranks()
        self._enforce()

    def _follow_ranks(self) -> None:
        if self._agreed is None:
            return
        news: dict[tuple[str, Origin], dict[str, Value]] = {}
        for key, change in agreed(self._ranks.values()).items():
            told = key in self._agreed and same(self._agreed[key].value, change.value)
            if not told and not same(self.resolution.fields[key], change.value):
                news.setdefault((change.source, change.origin), {})[key] = change.value
            self._agreed[key] = change
        if news:
            entries = [
                e for (s, origin), f in news.items() for e in self._entries([(s, f)], origin)
            ]
            host = self._own_host if self.state.kv else None
            serving = vars(combine(self._ranks.values(), host)) if host else {}
            self._update(self.resolution.extended(entries), **serving)

    def _update(self, resolution: Resolution | None = None, **changes: Any) -> None:
        with self._lock:
            check_transition(self.state.phase, changes.get("phase", self.state.phase))
            if resolution:
                changes["receipts"] = resolution.receipts
            state, resolution = replace(self.state, **changes), resolution or self.resolution
            if self._attachment and self.here:
                self._attachment.report(state, resolution)
            self.state, self.resolution = state, resolution


def failure_in(error: BaseException | None) -> str:
    """Empty for the ways in which a program is asked to stop."""
    asked = isinstance(error, KeyboardInterrupt | asyncio.CancelledError) or (
        isinstance(error, SystemExit) and not error.code
    )
    return "" if error is None or asked else reason_for(error)
