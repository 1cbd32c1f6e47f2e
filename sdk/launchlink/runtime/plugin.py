"""What every plugin does in an engine's processes, whichever engine that is."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from launchlink.model.errors import BootRefused, LaunchlinkError
from launchlink.model.phases import Phase
from launchlink.runtime import hooks
from launchlink.runtime.errors import BootStopped, in_one_line, past_any_handler, reason_for
from launchlink.runtime.hooks import Hook, Need
from launchlink.runtime.workers.reading import UNCONFIRMED

if TYPE_CHECKING:
    from launchlink.runtime.adapter import Adapter
    from launchlink.runtime.driver import Driver
    from launchlink.runtime.workers.relay import Relay

log = logging.getLogger("launchlink")

# Set when launchlink does not report on a boot, so that the engine's children do not try to.
_UNFOLLOWED = "LAUNCHLINK_UNFOLLOWED"
_LONGEST_PAUSE = 3.0  # Between probes. Each may cost the engine a request, and a line in its log.

READY = "the phase ready"
STANDBY = "the phase standby"


class Plugin:
    """Each process has one. Its methods do nothing unless launchlink reports on the boot."""

    def __init__(self, kind: str, version: str) -> None:
        self.kind = kind
        self.version = version
        self.missing: set[str] = set()
        """The targets of hooks that this version lacks."""
        self._driver: Driver | None = None
        self._troubles: list[tuple[str, bool]] = []
        self._given_up = False
        self._expected = 0

    # For an adapter to override.

    def own_host(self) -> str:
        """This host's address, in place of a wildcard in an endpoint."""
        return socket.gethostbyname(socket.gethostname())

    def restored_host(self) -> str:
        """The same after a restore, which brings the old host's variables along."""
        return self.own_host()

    def serves_after_boot(self) -> bool:
        """False for an engine that is about to be checkpointed."""
        return True

    def worker_relay(self) -> Relay | None:
        """In a worker, the relay to the main process, once the worker has received it."""
        return None

    # For an adapter's hooks to call.

    @property
    def driver(self) -> Driver:
        assert self._driver
        return self._driver

    @property
    def phase(self) -> Phase:
        """The boot's phase. It is `stopped` where there is no boot, as in a worker."""
        here = self._driver and self._driver.here
        return self.driver.boot.state.phase if here else Phase.STOPPED

    @property
    def relay(self) -> Relay | None:
        """The way to the boot, from whichever of its processes this is."""
        return self.driver.relay if self.phase.live else self.worker_relay()

    def install(self, table: Iterable[Hook]) -> None:
        hooks.install(table, self._hook_failed)

    def begin(self, adapter: Adapter) -> bool:
        """Attaches, and applies the declarations. Gives whether launchlink reports on this boot."""
        # Not at the top: a worker never gets here, and loading these takes time.
        from launchlink.runtime.driver import Driver
        from launchlink.runtime.settings import Settings

        if self._given_up or self._is_unfollowed_child():
            return False
        if self.phase.live:
            self.driver.collect()  # Its workers may just have said that they are gone.
        if self.phase.live and not self.only_resolved():
            if self.driver.boot.bound:
                raise BootStopped("another engine runs in this process")
            self.trouble("a second engine runs in this process, and is not described")
            self._keep_children_out()
            return False
        if self.phase.live:
            self.driver.end()
        with in_one_line():
            if not (settings := Settings.read(os.environ)):
                self._keep_children_out()
                return False
            self._driver = Driver(adapter, settings)
        with self.guard():
            if not self.driver.relay.folder:
                self._keep_children_out()
                self.driver.trouble("it has no temporary folder to hear workers by", needed=True)
            for text, needed in self._troubles:
                self.driver.trouble(text, needed=needed)
            self.driver.declare()
        return True

    def only_resolved(self) -> bool:
        """Whether the live boot's configuration was only built to look at, and never started."""
        return self.driver.boot.booting and not self.driver.boot.workers.ranks

    def resolved(self) -> None:
        """Once the engine's rules have run, and before it loads its weights."""
        if self.phase is Phase.RESOLVING and not self._given_up:
            with self.guard():
                self.driver.resolved()

    def settle(self) -> None:
        """Once every worker has reported. Stops the boot if one changed a required field."""
        self.resolved()
        if self.phase is Phase.RESOLVED:
            with self.guard():
                self.driver.settle()

    def ready(self) -> None:
        """Once the engine takes requests."""
        self.settle()
        if self.phase is Phase.RESOLVED and self.serves_after_boot():
            self.driver.serve(self.own_host)

    def listening_once(
        self,
        answers: Callable[[], bool],
        url: str | None,
        models: Sequence[str] = (),
        patience: float = math.inf,
    ) -> None:
        """For a front end that no hook can follow. A thread asks it, and then tells `expect`.

        After `patience` seconds, waits for the engine end. The thread still asks.
        """

        def ask() -> None:
            began = time.monotonic()
            with self.contained(READY):
                while (self.phase.live or self.worker_relay()) and not answers():
                    waited = time.monotonic() - began
                    if waited > patience:
                        self.not_ready(f"its health check has failed for {patience:g} s")
                    time.sleep(min(0.2 + waited / 20, _LONGEST_PAUSE))
                if relay := self.relay:
                    relay.listening(url, models)

        threading.Thread(target=ask, name="launchlink-probe", daemon=True).start()

    def expect(self, ranks: int, front_ends: int) -> None:
        """In place of `ready`, for an engine whose main process is not told when it is up.

        It is ready once this many ranks have reported, and this many front ends take requests.
        """

        def advance() -> None:
            if self.phase is Phase.RESOLVED and not self.awaits_ranks:
                with contextlib.suppress(BootRefused):  # The rank that lost it stops the engine.
                    self.driver.settle()
                    if self.driver.boot.workers.listening >= front_ends:
                        self.ready()

        self._expected, self.driver.on_message = ranks, advance
        if self.driver.boot.workers.ranks:
            advance()

    @property
    def awaits_ranks(self) -> bool:
        return self.phase is Phase.RESOLVED and len(self.driver.boot.workers.ranks) < self._expected

    def not_ready(self, why: str) -> None:
        """It is not expected to become ready, or nothing would tell. Waits for it end."""
        if self.phase.live:
            self.driver.not_ready(why)

    def unconfirmed(self, keys: Iterable[str]) -> None:
        """For fields that a worker may change, if none reports. A required one stops the boot."""
        fields = self.driver.boot.resolution.fields
        known = (key for key in keys if fields.get(key, UNCONFIRMED) != UNCONFIRMED)
        with self.guard():
            self.driver.decide("launchlink", dict.fromkeys(known, UNCONFIRMED))

    def paused(self, part: str, why: str) -> None:
        """In any process: this part takes no request or, with no reason, takes them again."""
        if relay := self.relay:
            relay.paused(part, why)

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """For the engine's own code: an error in the block becomes the reason in the view."""
        with in_one_line(), self.driver.guard() if self.phase.live else contextlib.nullcontext():
            yield

    @contextlib.contextmanager
    def contained(self, gives: str) -> Iterator[None]:
        """For a callback of the adapter's that runs outside any hook: an error becomes a notice."""
        try:
            yield
        except BootStopped:
            raise
        except Exception as error:
            self.trouble(f"{gives} may be missing: {reason_for(error)}")

    async def after(self, step: Awaitable[Any], then: Callable[[], None], gives: str) -> Any:
        """For a hook on a coroutine to return: it awaits that, and then calls the adapter."""
        result = await step
        with self.contained(gives):
            then()
        return result

    def trouble(self, text: str, *, needed: bool = False) -> None:
        """Gives a notice, or stops the boot if a declaration needs what failed."""
        if self.phase.live:
            with self.guard():
                self.driver.trouble(text, needed=needed)
        elif relay := self.worker_relay():
            relay.trouble(text, needed=needed)
        elif (text, needed) not in self._troubles:
            self._troubles.append((text, needed))

    def joined(self) -> None:
        """In a worker, once it has its relay: passes on any trouble that it has had so far."""
        earlier, self._troubles = self._troubles, []
        for text, needed in earlier:
            self.trouble(text, needed=needed)

    def give_up(self, why: str) -> None:
        """For an engine that launchlink cannot work with. It attaches only to stop it, if anything
        is declared.
        """
        if self._given_up or self._is_unfollowed_child() or self.worker_relay():
            return
        if os.environ.get("LAUNCHLINK_MODE") != "observe":
            with past_any_handler():
                self.begin(_Unreadable(self.kind, self.version, why))
            self.not_ready(f"launchlink does not follow it: {why}")
        log.warning("launchlink does not follow this engine: %s", why)
        self._given_up = True
        self._keep_children_out()

    def detach(self) -> None:
        """Before a checkpoint. On return this process has no socket or thread of gRPC's."""
        if self.phase.live:
            self.driver.detach()

    def restored(self) -> None:
        """After a restore, once the environment is refreshed: a new incarnation, in standby."""
        if self.phase.live:
            self.driver.restored(os.environ)

    def resumed(self) -> None:
        """Once the restored engine takes requests."""
        if self.phase.live:
            self.driver.serve(self.restored_host)

    def _hook_failed(self, hook: Hook, text: str, missing: bool) -> None:
        if missing:
            self.missing.add(hook.target)
        if hook.need is Need.BEGINS and not self.phase.live and not self.worker_relay():
            self.give_up(text)
        else:
            with past_any_handler() if missing else contextlib.nullcontext():
                self.trouble(text, needed=hook.need is not Need.DESCRIBES)

    def _keep_children_out(self) -> None:
        os.environ[_UNFOLLOWED] = f"{os.getpid()} {os.environ.get('LAUNCHLINK_ENGINE')}"

    def _is_unfollowed_child(self) -> bool:
        process, _, engine = os.environ.get(_UNFOLLOWED, "").partition(" ")
        return engine == os.environ.get("LAUNCHLINK_ENGINE") and process != str(os.getpid())


class _Unreadable:
    """The adapter for an engine that launchlink cannot work with."""

    def __init__(self, kind: str, version: str, why: str) -> None:
        self.kind, self.version, self._why = kind, version, why

    def read_input(self, *_: Any) -> NoReturn:
        raise LaunchlinkError(self._why)

    expand = write = read_resolved = read_input
