"""What this replica knows. The store keeps it up to date, and every read is answered from it."""

from launchlink.model.errors import Unavailable
from launchlink.service.fanout import Fanout
from launchlink.service.journal import note
from launchlink.service.leases import Leases
from launchlink.service.records import Change
from launchlink.service.registry import Registry


class Mirror:
    def __init__(self) -> None:
        self.registry = Registry("", Change(0))
        self.leases = Leases()
        self.fanout = Fanout()

    def load(self, epoch: str, everything: Change) -> None:
        self.fanout.end(Unavailable("the service read its store anew: start over"))
        self.registry = Registry(epoch, everything)
        self.leases = Leases()
        for name, engine in self.registry.engines.items():
            if engine.phase.live:
                self.leases.grant(name)
        note("loaded", epoch=epoch, revision=everything.revision)

    def apply(self, change: Change) -> None:
        for name, engine in change.engines.items():
            before = self.registry.engines.get(name)
            if not (engine and engine.phase.live):
                self.leases.drop(name)
            elif not (before and before.phase.live and before.last_word == engine.last_word):
                self.leases.grant(name)
            self.fanout.notify(name)
        self.registry.apply(change)
