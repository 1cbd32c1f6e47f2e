"""What this replica knows. The store keeps it up to date, and every read is answered from it."""

from launchlink.model.errors import LaunchlinkError, Unavailable
from launchlink.service.state.fanout import Fanout
from launchlink.service.state.leases import Leases
from launchlink.service.state.records import Change, EngineRecord
from launchlink.service.state.registry import Registry
from launchlink.service.telemetry.log import note
from launchlink.service.telemetry.metrics import Census


class Mirror:
    def __init__(self, lease: float, capacity: int) -> None:
        self._capacity = capacity
        self.registry = Registry("", Change(0), capacity)
        self.leases = Leases(lease, self._heard)
        self.fanout = Fanout()
        self.absence = ""
        """Why callers should go to another replica."""
        self.scrubbed_epoch = ""
        """The epoch whose stored history is known to hold no secret."""
        self.doubted: dict[str, EngineRecord] = {}
        """The views that readers get of engines that are lost, until the store has recorded that.
        """

    def load(self, epoch: str, everything: Change) -> None:
        self._send_away(Unavailable("the service read its store anew: start over"))
        self.registry = Registry(epoch, everything, self._capacity)
        self.leases.forget_replicas()
        self.start_over()
        note("loaded", epoch=epoch, revision=everything.revision)

    def census(self) -> Census:
        engines = [self.doubted.get(name, e) for name, e in self.registry.engines.items()]
        stale = sum(engine.stale and engine.phase.live for engine in engines)
        phases, shares = [engine.phase for engine in engines], self.registry.shares
        usage = [account.usage() for account in shares.accounts]
        return Census(phases, stale, self.registry.revision, usage)

    def check_present(self) -> None:
        if self.absence:
            raise Unavailable(self.absence)

    def leave(self, why: str) -> None:
        self.absence = why
        self._send_away(Unavailable(why))

    def _send_away(self, why: LaunchlinkError) -> None:
        """Ends every watch and session."""
        self.fanout.end(why)
        while self.leases.sessions:
            self.leases.sessions.popitem()[1].end(why)

    def start_over(self) -> None:
        """No engine counts as heard, and each has a whole lease."""
        self.doubted.clear()
        engines = self.registry.engines.items()
        self.leases.start_over({name: e.detached for name, e in engines if e.phase.live})

    def apply(self, change: Change) -> None:
        before = {name: self.registry.engines.get(name) for name in change.engines}
        self.registry.apply(change)
        for name, engine in change.engines.items():
            old = before[name]
            new = not (old and engine and old.incarnation == engine.incarnation)
            reported = bool(old and engine and old.sequence != engine.sequence)
            redeclared = old and engine and engine.observes and old.seal != engine.seal
            if new or redeclared or not (engine and (engine.phase.live or reported)):
                self._end_session(name)
            if not (engine and engine.phase.live):
                self.leases.drop(name)
                self.doubted.pop(name, None)
                self.fanout.release(name)
            elif new or reported or not (old and old.phase.live):
                self.leases.grant(name, new=new, detached=engine.detached)
            if self.doubted.pop(name, None):
                self.doubt(name)
            self.fanout.notify(name)

    def doubt(self, name: str) -> None:
        if name not in self.doubted and (engine := self.registry.engines.get(name)):
            self.doubted[name] = engine.as_lost(self.leases.why_lost(name))
            self.fanout.notify(name)

    def is_withheld(self, name: str) -> bool:
        """Whether it is too early to say that the engine lives, or that it is lost."""
        return name in self.leases.unheard and name not in self.doubted

    def _heard(self, name: str) -> None:
        if self.doubted.pop(name, None):
            self.fanout.notify(name)
        self.fanout.release(name)

    def _end_session(self, name: str) -> None:
        """A live engine opens another session, and learns from the answer what has changed."""
        if session := self.leases.sessions.get(name):
            self.leases.close(name, session, cut=False)
            session.end(Unavailable("the engine's view was changed by another: start over"))
