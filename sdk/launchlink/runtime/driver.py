"""Takes any engine through its boot: the kit's, a plugin's, or a plan's.

    driver = Driver(adapter, settings)   reads the input, and attaches
    driver.declare()                     checks the declarations, and has the adapter write them
    ...                                  the engine's own rules run
    driver.resolved()                    reads what they decided, and verifies the requirements
    driver.settle(); driver.enter(...)   the same for its workers; then it is ready

Only a declaration that is lost or rejected stops a boot, which includes one that cannot be fetched,
written or verified. Any other trouble of launchlink's own costs a fact, and gives a notice. An
engine that only observes is never stopped, and never waits.
"""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from launchlink.model.declarations import Declaration
from launchlink.model.errors import BootRefused, InvalidInput, LaunchlinkError, WrongPhase
from launchlink.model.features import Feature
from launchlink.model.notices import Notice, NoticeCode
from launchlink.model.phases import Phase
from launchlink.model.state import State
from launchlink.runtime.adapter import Adapter, Input
from launchlink.runtime.boot import Boot
from launchlink.runtime.checkpoints import wait_until_grpc_is_gone
from launchlink.runtime.errors import CannotHonour, failure_in, reason_for
from launchlink.runtime.reporter import Reporter
from launchlink.runtime.settings import Settings
from launchlink.runtime.workers.channel import Channel
from launchlink.runtime.workers.mailbox import Mailbox
from launchlink.runtime.workers.messages import Gone, Message

log = logging.getLogger("launchlink")


class Driver:
    def __init__(
        self,
        adapter: Adapter,
        settings: Settings | None,
        own: Declaration | None = None,
        standing: Sequence[Declaration] = (),
        allowed: Collection[str] = (),
    ) -> None:
        """Without settings it does not attach, and uses `own`, `standing` and `allowed` instead."""
        self._allowed = settings.allow if settings else allowed
        self.on_message: Callable[[], None] = lambda: None
        """Called after each message from a worker."""
        self._adapter = adapter
        self._attached = bool(settings)
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._mailbox: Mailbox | None = None
        self._reporter = Reporter()
        self._unreadable = ""
        try:
            self.boot = self._new_boot(adapter.read_input(), settings, own)
        except Exception as error:
            self._unreadable = reason_for(error)
            if not isinstance(error, LaunchlinkError):
                self._unreadable = f"its configuration cannot be read: {self._unreadable}"
            self.boot = self._new_boot(Input({}, {}), settings, own)
        self._declarable = self.boot.declarable(self._expand) if settings else None
        self._reporter = self._new_reporter(settings)
        sealed = self._reporter.attach()
        with self._changing() as boot:
            boot.take(sealed if settings else standing)
        if settings:
            self._open_mailbox()
            self._start()
            if settings.mode == "enforce":
                self._reporter.await_session()
            atexit.register(self._at_exit)

    @property
    def in_own_process(self) -> bool:
        """False in a forked child, which must leave the connection alone."""
        return os.getpid() == self._process

    @property
    def channel(self) -> Channel:
        """What a worker needs to reach this boot. It pickles."""
        return Channel(str(self._mailbox.name) if self._mailbox else "", self.boot.must_honour)

    def declare(self) -> None:
        """Must come before the engine's rules run: a later declaration would skip them."""
        if self._unreadable:
            self.trouble(Notice(self._unreadable, NoticeCode.PLUGIN_TROUBLE), needed=True)
        elif self.boot.state.mode == "observe":
            self._observe(None)
        else:
            with self._attempt("they cannot be written", needed=True):
                with self._changing() as boot:
                    decisions = boot.admit(self._expand)
                if decisions:
                    self._adapter.write(decisions, self.channel.folder)

    def resolved(self) -> None:
        """Raises BootRefused if the engine's rules lost a requirement."""
        if not self._unreadable:
            with self._attempt("its resolved fields cannot be read", needed=True):
                resolved = self._adapter.read_resolved()
                with self._changing() as boot:
                    return boot.resolved(resolved)
        with self._changing() as boot:
            return boot.resolved(None)

    def settle(self) -> None:
        """Reads each worker's last report. Raises BootRefused if one changed a required field."""
        self.collect()
        with self._changing() as boot:
            boot.settle()

    def not_ready(self, why: str) -> None:
        """It is not expected to become ready, so waits for it end."""
        with self._changing() as boot:
            boot.not_ready(why)

    def decide(self, source: str, fields: Mapping[str, object]) -> None:
        """A late rule of the engine's. Raises BootRefused if it changed a required field."""
        with self._changing() as boot:
            boot.decide(source, fields)
            boot.enforce()

    def enter(self, phase: Phase, own_host: Callable[[], str] | None = None) -> None:
        """Given how to find this host's address, the view has the workers' facts from now on."""
        self.collect()
        with self._changing() as boot:
            boot.enter(phase, own_host)

    def hear(self, message: Message) -> None:
        """From a worker, or from this process in its place."""
        with self._changing() as boot:
            boot.hear(message)
        if isinstance(message, Gone) and not boot.workers.running:
            self.exit("")
        self.on_message()

    def override(self, source: str, fields: Mapping[str, object]) -> None:
        if not self.in_own_process:
            self.channel.override(source, fields)
            return
        self.collect()  # What workers did before this must not land after it.
        with self._changing() as boot:
            boot.override(source, fields)

    def trouble(self, notice: Notice, *, needed: bool) -> None:
        """Gives a notice. While it boots, it raises instead if a declaration needs what failed."""
        if needed and self.boot.must_honour and self.boot.booting:
            raise CannotHonour(self.boot.redactor.message(notice))
        with self._changing() as boot:
            boot.hear(notice)

    def collect(self) -> None:
        """Handles every message that workers have sent so far."""
        if self._mailbox:
            self._mailbox.collect()

    def leave_for_workers(self, item: object) -> None:
        if self._mailbox:
            self._mailbox.pin(item)

    def flush(self, timeout: float) -> bool:
        return self._reporter.flush(timeout)

    def detach(self) -> None:
        """Before a checkpoint: reports standby, then leaves no socket or thread of gRPC's."""
        if self.boot.state.detached:
            return
        self.collect()
        with self._changing() as boot:
            boot.detach()
        self._reporter.close()
        if self._mailbox:
            self._mailbox.pause()
        if self._attached:
            wait_until_grpc_is_gone()

    def restored(self, environment: Mapping[str, str]) -> None:
        """After a restore: a new incarnation, in standby. Never waits, and never fails."""
        if not self.boot.state.detached:
            raise WrongPhase("only an engine that detached for a checkpoint can be restored")
        # A forked copy has no workers, and must not share its siblings' mailbox.
        if self._mailbox and not self.in_own_process:
            self._open_mailbox()
        settings, self._process = None, os.getpid()
        try:
            settings = Settings.read(environment) if self._attached else None
        except InvalidInput as error:
            log.warning("launchlink: the restored engine serves unlisted: %s", error)
        self._reporter = self._new_reporter(settings)
        self._reporter.inherit(self.boot.sealed)
        with self._changing() as boot:
            boot.restored(socket.gethostname())
        self._start()

    def end(self, failure: str = "") -> None:
        """Ends the boot: as failed if there is a reason or a worker crashed. Safe to repeat."""
        if not self.in_own_process:
            return
        self.collect()  # This also waits if a worker's message is just ending the boot.
        with self._changing() as boot:
            hung_up = boot.state.detached
            if not boot.state.phase.ended:
                boot.end(failure)
        if hung_up:
            self._reporter.start()
        # Also on a repeat: a signal may have cut the first short, and with a call still open, gRPC
        # can hang as Python exits.
        self._reporter.close()
        if self._mailbox:
            self._mailbox.close()
        atexit.unregister(self._at_exit)

    def exit(self, failure: str) -> None:
        """Ends the boot because its process exits. Before it was ready, that is a failure."""
        if self.in_own_process:
            self.collect()
        # If its configuration was unreadable, it may have served without our knowing.
        early = self.boot.booting and not self._unreadable
        self.end(failure or ("exited before it was ready" if early else ""))

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """An error in the block ends the boot, and becomes its reason."""
        try:
            yield
        except BaseException as error:
            self.end(failure_in(error))
            raise

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Boot]:
        with self._lock:
            before = self.boot.state
            try:
                yield self.boot
            finally:
                if self.in_own_process and self.boot.state is not before:
                    self._reporter.report(self.boot.state, self.boot.resolution)

    @contextlib.contextmanager
    def _attempt(self, otherwise: str, *, needed: bool) -> Iterator[None]:
        """For launchlink's own code: an error in the block is `trouble`."""
        try:
            yield
        except BootRefused:
            raise
        except Exception as error:
            notice = Notice(f"{otherwise}: {reason_for(error)}", NoticeCode.PLUGIN_TROUBLE)
            self.trouble(notice, needed=needed)

    def _new_boot(self, given: Input, settings: Settings | None, own: Declaration | None) -> Boot:
        state = State(kind=self._adapter.kind, version=self._adapter.version)
        if settings:
            state = replace(state, mode=settings.mode, host=socket.gethostname())
        return Boot(
            state,
            given,
            allowed=self._allowed,
            own=settings.declaration if settings else own,
            environment=os.environ,
            command=sys.argv,
        )

    def _new_reporter(self, settings: Settings | None) -> Reporter:
        if not settings:
            return Reporter()
        namespaces = {key: spec.namespace for key, spec in self.boot.schema.items()}
        try:
            # Not at the top: a plan, and an engine that does not attach, load no gRPC.
            from launchlink.runtime.service_reporter import ServiceReporter

            state = self.boot.state
            return ServiceReporter(settings, state, namespaces, self._observe, self._declarable)
        except Exception as error:  # The engine's own gRPC or protobuf may be too old.
            if self.boot.state.mode == "enforce":
                raise LaunchlinkError(
                    f"the service cannot be asked: {reason_for(error)}"
                ) from error
            log.warning("launchlink does not observe this engine: %s", reason_for(error))
            return Reporter()

    def _observe(self, covering: tuple[Declaration, ...] | None) -> None:
        """Gives receipts to the declarations that cover an engine which only observes."""
        with self._attempt("no receipts", needed=False), self._changing() as boot:
            boot.take(boot.sealed if covering is None else covering)
            if not self._unreadable:
                boot.observe(self._expand)

    def _expand(
        self, feature: Feature, fields: Mapping[str, Any], apply: bool
    ) -> Mapping[str, Any]:
        return self._adapter.expand(feature, fields, apply, self.channel.folder)

    def _open_mailbox(self) -> None:
        self._mailbox = None
        with self._attempt("its workers cannot be heard", needed=False):
            self._mailbox = Mailbox(self.hear, self._lock)

    def _start(self) -> None:
        self._reporter.start()
        if self._mailbox:
            self._mailbox.start()

    def _at_exit(self) -> None:
        at_prompt = hasattr(sys, "ps1")  # At a prompt, an uncaught error does not end the process.
        self.exit(failure_in(None if at_prompt else getattr(sys, "last_value", None)))
