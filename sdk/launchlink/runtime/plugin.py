"""What an adapter's hooks call, in each of an engine's processes.

One process is the main one: its hook calls `begin`, and from then on a `Driver` there reports on
the boot. Every other process is a worker, and tells the main one what it sees through a `Channel`.
Where launchlink does not report on the boot, every call does nothing, so a hook need not ask.

Things go wrong in two ways. An error of the engine's own ends the boot, and `guard` only makes it
the reason in the view. Trouble of launchlink's own gives a notice, unless a declaration needs what
failed: then it stops the boot.
"""

from __future__ import annotations

import contextlib
import logging
import os
import socket
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from launchlink.model.errors import BootRefused, LaunchlinkError
from launchlink.model.notices import Notice, NoticeCode
from launchlink.model.phases import Phase
from launchlink.runtime import hooks
from launchlink.runtime.errors import (
    BootStopped,
    failure_in,
    in_one_line,
    past_any_handler,
    reason_for,
)
from launchlink.runtime.hooks import Hook, Need
from launchlink.runtime.workers.channel import Channel, report_trouble
from launchlink.runtime.workers.reading import UNCONFIRMED

if TYPE_CHECKING:
    from launchlink.model.resolution import Resolution
    from launchlink.model.state import State
    from launchlink.runtime.adapter import Adapter
    from launchlink.runtime.driver import Driver

log = logging.getLogger("launchlink")

# Set when launchlink does not report on a boot, so that the engine's children do not try to.
_UNFOLLOWED = "LAUNCHLINK_UNFOLLOWED"

READY = "the phase ready"
STANDBY = "the phase standby"


class Plugin:
    """Each of an engine's processes has one."""

    _driver: Driver  # Once a boot has begun.

    def __init__(self, kind: str, version: str) -> None:
        self.kind = kind
        self._version = version
        self.missing: set[str] = set()
        """The targets of hooks that this version lacks."""
        self._joined: Channel | None = None
        self._troubles: list[tuple[Notice, bool]] = []  # Until there is a boot to tell.
        self._given_up = False
        self._expected = 0

    # For an adapter to override.

    def own_host(self) -> str:
        """This host's address, in place of a wildcard in an endpoint."""
        return socket.gethostbyname(socket.gethostname())

    def only_resolved(self) -> bool:
        """Whether the live boot's configuration was only built to look at, and never started."""
        return self._driver.boot.booting and not self._driver.boot.workers.running

    def parent(self) -> Channel | None:
        """In a worker, the channel to the main process. By default, what `join` was given."""
        return self._joined

    # In any process.

    def install(self, table: Iterable[Hook]) -> None:
        """Hooks each target now if its module is loaded, and else when the engine loads it."""
        hooks.install(table, self._hook_failed)

    @property
    def phase(self) -> Phase:
        """The boot's phase. It is `stopped` where there is no boot, as in a worker."""
        began_here = hasattr(self, "_driver") and self._driver.in_own_process
        return self.state.phase if began_here else Phase.STOPPED

    @property
    def channel(self) -> Channel:
        """The way to the boot, from whichever of its processes this is. It pickles."""
        return self._driver.channel if self.phase.live else self.parent() or Channel()

    def join(self, channel: Channel) -> None:
        """In a worker, once it has the main process's `channel`."""
        self._joined = channel
        earlier, self._troubles = self._troubles, []
        for notice, needed in earlier:
            self._tell(notice, needed)

    def trouble(self, text: str, *, needed: bool = False) -> None:
        """Gives a notice. If a declaration `needed` what failed, it stops the boot instead."""
        self._tell(Notice(text, NoticeCode.PLUGIN_TROUBLE), needed)

    @contextlib.contextmanager
    def attempt(self, gives: str) -> Iterator[None]:
        """For the adapter's own code outside a hook: an error in the block is `trouble`."""
        try:
            yield
        except BootStopped:
            raise
        except Exception as error:
            self.trouble(f"{gives} may be missing: {reason_for(error)}")

    async def after(self, step: Awaitable[Any], then: Callable[[], None], gives: str) -> Any:
        """For a hook on a coroutine to return: it awaits that, and then attempts `then`."""
        result = await step
        with self.attempt(gives):
            then()
        return result

    # In the main process, in the order of a boot.

    def begin(self, adapter: Adapter) -> bool:
        """Attaches, and applies the declarations. Gives whether launchlink reports on this boot."""
        # Not at the top: a worker never gets here, and loading these takes time.
        from launchlink.runtime.driver import Driver
        from launchlink.runtime.settings import Settings

        if self._given_up or self._is_unfollowed_child():
            return False
        if self.phase.live:
            self._driver.collect()  # Its workers may just have said that they are gone.
        if self.phase.live and not self.only_resolved():
            if self._driver.boot.must_honour:
                raise BootStopped("another engine runs in this process")
            text = "a second engine runs in this process, and is not described"
            self._tell(Notice(text, NoticeCode.SECOND_ENGINE), False)
            self._keep_children_out()
            return False
        if self.phase.live:
            self._driver.end()
        with in_one_line():
            if not (settings := Settings.read(os.environ)):
                self._keep_children_out()
                return False
            self._driver = Driver(adapter, settings)
        with self.guard():
            if not self.channel.folder:
                self._keep_children_out()
                self.trouble("it has no temporary folder to hear workers by", needed=True)
            for notice, needed in self._troubles:
                self._tell(notice, needed)
            self._driver.declare()
        return True

    @property
    def state(self) -> State:
        """What the view says now. Read it only while `phase.live`."""
        return self._driver.boot.state

    @property
    def resolution(self) -> Resolution:
        """The fields, and how they came about. Read it only while `phase.live`."""
        return self._driver.boot.resolution

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """For the engine's own code: an error in the block becomes the reason in the view."""
        with in_one_line(), self._driver.guard() if self.phase.live else contextlib.nullcontext():
            yield

    def resolved(self) -> None:
        """Once the engine's rules have run, and before it loads its weights."""
        if self.phase is Phase.RESOLVING and not self._given_up:
            with self.guard():
                self._driver.resolved()

    def leave_for_workers(self, item: object) -> None:
        """For workers that get nothing of the engine's to carry it. It must pickle."""
        if self.phase.live:
            self._driver.leave_for_workers(item)

    def expect(self, workers: int, front_ends: int) -> None:
        """In place of `ready`, for an engine whose main process is not told when it is up.

        It is ready once this many workers have described themselves, and this many front ends
        take requests.
        """

        def advance() -> None:
            if self.phase is Phase.RESOLVED and not self._awaits_workers():
                with contextlib.suppress(BootRefused):  # The worker that lost it stops the engine.
                    self._driver.settle()
                    if self._driver.boot.workers.listening >= front_ends:
                        self.ready()

        if self.phase.live:
            self._expected, self._driver.on_message = workers, advance
            if self._driver.boot.workers.running:
                advance()

    def await_workers(self, patience: float) -> bool:
        """Waits that long at most for those that it expects, and settles. Whether they came."""
        if not hasattr(self, "_driver"):
            return True
        boot, deadline = self._driver.boot, time.monotonic() + patience
        while self._awaits_workers() and not boot.workers.crash and time.monotonic() < deadline:
            time.sleep(0.01)
            self._driver.collect()
        # An engine may take a worker that we stop this late for one that was shut down, and hang.
        if boot.must_honour and boot.workers.crash:
            self._driver.end()
            raise BootStopped(boot.state.reason)
        if boot.workers.running and not self._awaits_workers():
            self.settle()
        return not self._awaits_workers()

    def settle(self) -> bool:
        """Once the workers are up. Stops the boot if one changed a required field.

        Gives False if it settled, and no worker had described itself.
        """
        self.resolved()
        if self.phase is not Phase.RESOLVED:
            return True
        with self.guard():
            self._driver.settle()
        return bool(self._driver.boot.workers.running)

    def changed(self, source: str, fields: Mapping[str, object], *, at_run_time: bool) -> None:
        """The engine changed fields after it had resolved. Before run time, that is a rule."""
        if not self.phase.live:
            return
        if at_run_time:
            self._driver.override(source, fields)
        else:
            with self.guard():
                self._driver.decide(source, fields)

    def unconfirmed(self, keys: Iterable[str]) -> None:
        """For fields that a worker may change, if none reports. A required one stops the boot."""
        fields = self.resolution.fields if self.phase.live else {}
        known = (key for key in keys if fields.get(key, UNCONFIRMED) != UNCONFIRMED)
        self.changed("launchlink", dict.fromkeys(known, UNCONFIRMED), at_run_time=False)

    def ready(self) -> None:
        """Once the engine takes requests."""
        self.settle()
        if self.phase is Phase.RESOLVED:
            self._driver.enter(Phase.READY, self.own_host)

    def not_ready(self, why: str) -> None:
        """It is not expected to become ready, or nothing would tell. Waits for it end."""
        if self.phase.live:
            self._driver.not_ready(why)

    def detach(self) -> None:
        """Before a checkpoint. On return this process has no socket or thread of gRPC's."""
        if self.phase.live:
            self._driver.detach()

    def restored(self) -> None:
        """After a restore, once the environment is refreshed: a new incarnation, in standby."""
        if self.phase.live:
            self._driver.restored(os.environ)

    def resumed(self) -> None:
        """Once the restored engine takes requests."""
        if self.phase.live:
            self._driver.enter(Phase.READY, self.own_host)

    def end(self, failure: str = "", error: BaseException | None = None) -> None:
        """The engine shuts down. It has failed if given a cause, or if it was never ready."""
        if self.phase.live:
            self._driver.exit(failure_in(error) or failure)

    def _awaits_workers(self) -> bool:
        resolved = self.phase is Phase.RESOLVED
        return resolved and len(self._driver.boot.workers.running) < self._expected

    def _tell(self, notice: Notice, needed: bool) -> None:
        if self.phase.live:
            with self.guard():
                self._driver.trouble(notice, needed=needed)
        elif parent := self.parent():
            report_trouble(parent, notice, needed)
        elif (notice, needed) not in self._troubles:
            self._troubles.append((notice, needed))

    def _hook_failed(self, hook: Hook, text: str, missing: bool) -> None:
        if missing:
            self.missing.add(hook.target)
        if hook.need is Need.BEGINS and not self.phase.live and not self.parent():
            give_up(self, text)
        else:
            with past_any_handler() if missing else contextlib.nullcontext():
                self.trouble(text, needed=hook.need is not Need.DESCRIBES)
        if hook.otherwise:
            hook.otherwise()

    def _keep_children_out(self) -> None:
        os.environ[_UNFOLLOWED] = f"{os.getpid()} {os.environ.get('LAUNCHLINK_ENGINE')}"

    def _is_unfollowed_child(self) -> bool:
        process, _, engine = os.environ.get(_UNFOLLOWED, "").partition(" ")
        return engine == os.environ.get("LAUNCHLINK_ENGINE") and process != str(os.getpid())


def give_up(plugin: Plugin, why: str) -> None:
    """For an engine that launchlink cannot work with. If anything is declared, it is stopped."""
    if plugin._given_up or plugin._is_unfollowed_child() or plugin.parent():
        return
    if os.environ.get("LAUNCHLINK_MODE") != "observe":
        with past_any_handler():
            plugin.begin(_Unreadable(plugin.kind, plugin._version, why))
        plugin.not_ready(f"launchlink does not follow it: {why}")
    log.warning("launchlink does not follow this engine: %s", why)
    plugin._given_up = True
    plugin._keep_children_out()


class _Unreadable:
    """The adapter for an engine that launchlink cannot work with."""

    def __init__(self, kind: str, version: str, why: str) -> None:
        self.kind, self.version, self._why = kind, version, why

    def read_input(self, *_: Any) -> NoReturn:
        raise LaunchlinkError(self._why)

    expand = write = read_resolved = read_input
