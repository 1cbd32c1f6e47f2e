"""Reads one publisher's batches once each and in order, and says which ones it could not get.

Batches are numbered from 0. A hole in the live ones is filled from the engine's replay socket,
which answers a number with every batch that it still has from there on, and then an end marker.
A loss at the end shows no hole, so the reader also asks for a replay whenever it is quiet.

A replay can itself lose batches, since most releases drop what a slow reader has no room for. Only
its first batch always arrives. So a hole before that one means that the engine no longer has those
batches, and after a later hole the reader asks again.

Nothing here blocks. A batch waits in ZeroMQ's bounded queue until the consumer asks for it.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

import zmq
from zmq.utils.monitor import recv_monitor_message

from launchlink.streams.events import Cleared, Gap, Unreadable

QUEUE = 1000
"""Batches that may wait on each socket."""
PATIENCE = 10.0
"""Seconds for a socket to answer."""
QUIET = 0.25
"""Seconds without a batch before the reader looks for a loss. It doubles while there is none."""
_LONGEST_QUIET = 4.0
_STALL = 1.0  # Seconds after which a replay that has begun has lost its end.
_TURN = 64  # Batches that are read before other publishers have their turn.
_END = b"\xff" * 8
_NOBLOCK = int(zmq.NOBLOCK)

Batch = tuple[int, bytes]
"""A sequence number and a payload."""
Item = Batch | Gap | Cleared


class Address(NamedTuple):
    endpoint: str | None
    """None if only replay can be dialled."""
    topic: str = ""
    replay: str | None = None
    from_start: bool = True
    """Whether the batches before the first that arrives count as lost."""


class RankReader:
    def __init__(
        self, context: zmq.Context[zmq.Socket[bytes]], address: Address, wake: Callable[[], None]
    ) -> None:
        """`wake` is called when there may be something to read. So is `read` at the time `due`."""
        self._context, self._address, self._wake = context, address, wake
        self._loop = asyncio.get_running_loop()
        self._next = 0 if address.from_start else None
        self._last_live = -1
        self._held: Batch | None = None  # The live batch after a hole.
        self._unbroken = 0  # Live batches read since the queue was last empty.
        self._quiet = QUIET
        self.due = time.monotonic() + (0 if address.replay else QUIET)

        self._dealer: zmq.Socket[bytes] | None = None
        self._replies: int | None = None  # Of the replay that is under way, if one is.
        self._asked_for_hole = False

        # Without replay, a loss at the end can only be suspected.
        self._doubt = "it joined after the engine had started" if address.from_start else ""
        self._lagged = False
        self._absent_since: float | None = time.monotonic()
        self._reported = False  # That a socket does not answer.

        self._live = self._open(zmq.SUB)
        self._live.subscribe(address.topic)
        events = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        self._monitor = None if address.replay else self._live.get_monitor_socket(events)
        try:
            if address.endpoint:
                self._live.connect(address.endpoint)
        except zmq.ZMQError:
            self.close()
            raise

    def close(self) -> None:
        self._hang_up()
        if self._monitor:
            self._live.disable_monitor()
            self._monitor.close(0)
        self._close(self._live)

    def read(self) -> list[Item]:
        """What can be had now. It calls `wake` if there may be more."""
        items: list[Item] = []
        if self._replies is not None:
            self._read_replay(items)
        if self._held and self._replies is None:
            self._pass_hole(items)
        if not (self._held or self._replies):
            self._read_live(items)
        if items:
            self._wake()
        elif time.monotonic() >= self.due:
            self._time_out(items)
            self._wake()
        return items

    def _read_live(self, items: list[Item]) -> None:
        receive, read = self._live.recv_multipart, 0
        for read in range(1, _TURN + 1):
            try:
                frames = receive(_NOBLOCK)
            except zmq.Again:
                self._lagged |= self._unbroken >= QUEUE
                self._unbroken, read = 0, read - 1
                break
            self._unbroken += 1
            if len(frames) != 3 or len(frames[1]) != 8:
                self._doubt = "a message was malformed"
                continue
            number = int.from_bytes(frames[1], "big")
            if number <= self._last_live:  # The engine restarted, and its view is yet to say so.
                items.append(Cleared())
                self._hang_up()
                self._next = 0 if self._address.from_start else None
            self._last_live, self._doubt = number, ""
            if number == self._next or self._next is None:
                items.append((number, frames[2]))
                self._next = number + 1
            elif number > self._next:
                self._held = number, frames[2]
                break
        if read:
            self._wake()
            if self._replies is None:
                self._rest(QUIET)

    def _pass_hole(self, items: list[Item]) -> None:
        assert self._held
        assert self._next is not None
        number = self._held[0]
        if number > self._next and self._address.replay:
            self._ask()
            return
        self._lose_until(number, "they were dropped on the way, and there is no replay", items)
        if number == self._next:
            items.append(self._held)
            self._next += 1
        self._held = None

    def _ask(self) -> None:
        assert self._address.replay
        assert self._next is not None
        if not self._dealer:
            self._dealer = self._open(zmq.DEALER)
            self._dealer.connect(self._address.replay)
        self._dealer.send_multipart([b"", self._next.to_bytes(8, "big")], _NOBLOCK)
        self._replies, self._asked_for_hole = 0, bool(self._held)
        self.due = time.monotonic() + PATIENCE
        self._wake()  # A send can swallow the signal that something has arrived.

    def _read_replay(self, items: list[Item]) -> None:
        assert self._dealer
        assert self._next is not None
        for _ in range(_TURN):
            try:
                frames = self._dealer.recv_multipart(_NOBLOCK)
            except zmq.Again:
                return
            self._wake()
            if len(frames) < 3 or len(frames[-2]) != 8:
                continue
            self._reported, self.due = False, time.monotonic() + _STALL
            if frames[-2] == _END:
                if self._held and self._asked_for_hole and not self._replies:
                    self._lose_until(self._held[0], "the engine has not kept them", items)
                self._rest(QUIET if self._replies else 2 * self._quiet)
                self._replies = None
                return
            number = int.from_bytes(frames[-2], "big")
            if number > self._next and not self._replies:
                kept = min(number, self._held[0]) if self._held else number
                self._lose_until(kept, "they had left the engine's replay buffer", items)
            if number > self._next:
                self._hang_up()
                self._rest(0)
                return
            self._replies = (self._replies or 0) + 1
            if number == self._next:
                items.append((number, frames[-1]))
                self._next += 1

    def _time_out(self, items: list[Item]) -> None:
        if not self._address.replay:
            self._suspect_loss(items)
        elif self._replies is None:
            self._ask()
        else:
            why = f"{self._address.replay} does not answer requests for replay"
            if self._replies == 0 and self._held:
                self._lose_until(self._held[0], why, items)
            elif self._replies == 0:
                self._report(why, items)
            self._hang_up()
            self._rest(0)

    def _suspect_loss(self, items: list[Item]) -> None:
        assert self._monitor
        now = time.monotonic()
        while self._monitor.poll(0):
            if recv_monitor_message(self._monitor)["event"] == zmq.EVENT_DISCONNECTED:
                self._absent_since = self._absent_since or now
                self._doubt = "the connection dropped"
            else:
                self._absent_since, self._reported = None, False
        if self._absent_since is not None:
            if now > self._absent_since + PATIENCE:
                self._report(f"{self._address.endpoint} does not answer", items)
        elif why := "the consumer fell behind" if self._lagged else self._doubt:
            items.append(Gap(first=self._next or 0, reason=f"{why}, and there is no replay"))
            self._doubt, self._lagged = "", False
        self._rest(QUIET)

    def _report(self, why: str, items: list[Item]) -> None:
        if not self._reported:
            items.append(Unreadable(first=self._next or 0, reason=why))
        self._reported = True

    def _lose_until(self, number: int, why: str, items: list[Item]) -> None:
        assert self._next is not None
        if number > self._next:
            items.append(Gap(first=self._next, last=number - 1, reason=why))
            self._next = number

    def _rest(self, seconds: float) -> None:
        self._quiet = min(max(seconds, QUIET), _LONGEST_QUIET)
        self.due = time.monotonic() + min(seconds, _LONGEST_QUIET)

    def _hang_up(self) -> None:
        """The rest of this replay must not pass for the start of the next."""
        if self._dealer:
            self._close(self._dealer)
        self._dealer = self._replies = None

    def _open(self, kind: int) -> zmq.Socket[bytes]:
        socket = self._context.socket(kind)
        socket.rcvhwm = QUEUE
        socket.ipv6 = any(
            "[" in (at or "") for at in (self._address.endpoint, self._address.replay)
        )
        socket.tcp_keepalive = 1
        socket.tcp_keepalive_idle = socket.tcp_keepalive_intvl = socket.tcp_keepalive_cnt = 3

        def signalled() -> None:
            socket.getsockopt(zmq.EVENTS)  # This resets the descriptor.
            self._wake()

        self._loop.add_reader(socket.fileno(), signalled)
        return socket

    def _close(self, socket: zmq.Socket[bytes]) -> None:
        self._loop.remove_reader(socket.fileno())
        socket.close(0)
