"""The declarations that the service holds, and the change that a launcher's write makes to them."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from functools import lru_cache
from typing import NamedTuple

from launchlink.model.declarations import Declaration
from launchlink.model.errors import InvalidInput, Unavailable
from launchlink.model.names import covers, lineage
from launchlink.model.precedence import seal
from launchlink.model.restart import with_declared
from launchlink.service.state import history
from launchlink.service.state.limits import MAX_SOURCES, check_weight
from launchlink.service.state.name_map import NameMap
from launchlink.service.state.records import Change, DeclarationRecord
from launchlink.service.state.seals import Digest
from launchlink.wire.declarations import encode_declaration
from launchlink.wire.v1 import service_pb2 as pb

_WITHDRAWALS_KEPT = 10_000


class Author(NamedTuple):
    caller: str
    """Whom the history names."""
    owner: str
    """Whose share it counts toward."""


class Declared:
    def __init__(self, epoch: str, revision: int) -> None:
        self._epoch = epoch
        self._revision = revision
        self._by_name: NameMap[dict[str, DeclarationRecord]] = NameMap()
        self._withdrawn: OrderedDict[tuple[str, str], int] = OrderedDict()
        self._forgotten = revision  # Withdrawals up to this one are not in there.
        self._digest_above = lru_cache(256)(self._digest_down_to)

    def apply(self, change: Change) -> None:
        self._revision = change.revision
        if change.declarations:
            self._digest_above.cache_clear()
        for (name, source), record in change.declarations.items():
            sources = self._sources(name)
            if record:
                sources[source] = record
            else:
                sources.pop(source, None)
            self._by_name.put(name, sources or None)
            self._withdrawn.pop((name, source), None)
            if not record:
                self._withdrawn[name, source] = change.revision
        while len(self._withdrawn) > _WITHDRAWALS_KEPT:
            self._forgotten = self._withdrawn.popitem(last=False)[1]

    def get(self, name: str, source: str) -> Declaration | None:
        record = self._sources(name).get(source)
        return record.declaration if record else None

    def covering(self, name: str) -> list[Declaration]:
        """Those at and above the name, oldest first."""
        return self._at(lineage(name))

    def around(self, name: str) -> list[Declaration]:
        """Those at, above and below the name, oldest first."""
        return self._at(self._names_around(name))

    def today(self, name: str) -> tuple[Declaration, ...]:
        """What an engine of this name would take now."""
        return seal(name, self.covering(name))

    def digest_of_today(self, name: str) -> Digest:
        """A fleet's engines have one parent, so its part is kept."""
        parent = name.rpartition("/")[0]
        return Digest.joined([self._digest_above(parent), *self._digests_at(name)])

    def _digest_down_to(self, name: str) -> Digest:
        return Digest.joined(each for above in lineage(name) for each in self._digests_at(above))

    def _digests_at(self, name: str) -> list[Digest]:
        records = sorted(self._sources(name).values(), key=lambda record: record.revision)
        return [record.digest for record in records if not record.declaration.empty]

    def are_harmless(self, name: str) -> bool:
        """Whether all that cover the name have an owner, and so were searched for secrets."""
        return all(r.owner for above in lineage(name) for r in self._sources(above).values())

    def once(self, new: Declaration, name: str) -> tuple[Declaration, ...]:
        """What an engine of this name would take, once `new` is declared."""
        return with_declared(name, self.covering(name), new)

    def supposing(self, declarations: Sequence[Declaration], around: str) -> Declared:
        """A copy of those at, above and below one name, once these were declared."""
        records = {
            (name, source): record
            for name in self._names_around(around)
            for source, record in self._sources(name).items()
        }
        for revision, declaration in enumerate(declarations, self._revision + 1):
            place = declaration.name, declaration.source
            if not _repeats(declaration, records.get(place)):
                records[place] = DeclarationRecord(declaration, revision)
        supposed = Declared(self._epoch, self._revision)
        supposed.apply(Change(self._revision + len(declarations), records))
        return supposed

    def put(self, declaration: Declaration, basis: pb.Basis, author: Author) -> Change | None:
        name, source = declaration.name, declaration.source
        if _repeats(declaration, self._sources(name).get(source)):
            return None
        if len({source, *self._sources(name)}) > MAX_SOURCES:
            raise InvalidInput(f"at most {MAX_SOURCES} sources may declare at one name")
        now = datetime.fromtimestamp(round(time.time(), 3), timezone.utc)
        dated = replace(declaration, declared_at=now)
        record = DeclarationRecord(dated, self._revision + 1, author.owner)
        self._check_reportable(record)
        return self._change(name, source, record, basis, author)

    def withdraw(self, name: str, source: str, basis: pb.Basis, author: Author) -> Change | None:
        return self._change(name, source, None, basis, author) if self.get(name, source) else None

    def _names_around(self, name: str) -> list[str]:
        return [*lineage(name)[:-1], *self._by_name.names_under(name)]

    def _sources(self, name: str) -> dict[str, DeclarationRecord]:
        return self._by_name.get(name) or {}

    def _at(self, names: Iterable[str]) -> list[Declaration]:
        records = (record for name in names for record in self._sources(name).values())
        return [record.declaration for record in sorted(records, key=lambda r: r.revision)]

    def _check_reportable(self, new: DeclarationRecord) -> None:
        """Refuses a declaration if an engine at or below its name could not report all it took."""

        def weight_at(name: str) -> int:
            return sum(record.weight for record in self._sources(name).values())

        top = new.declaration.name
        replaced = self._sources(top).get(new.declaration.source)
        if (added := new.weight - (replaced.weight if replaced else 0)) <= 0:
            return
        above = [("", added + sum(map(weight_at, lineage(top)[:-1])))]  # Each with its total.
        for name in sorted({top, *self._by_name.names_under(top)}, key=lambda n: n + "/"):
            while not covers(above[-1][0], name):
                above.pop()
            above.append((name, above[-1][1] + weight_at(name)))
            check_weight(*above[-1])

    def _change(
        self,
        name: str,
        source: str,
        record: DeclarationRecord | None,
        basis: pb.Basis,
        author: Author,
    ) -> Change:
        held, revision = self._sources(name).get(source), self._revision + 1
        changed = held.revision if held else self._withdrawn.get((name, source), self._forgotten)
        if basis.epoch and (basis.epoch != self._epoch or basis.revision < changed):
            raise Unavailable(f"a later write of {source} at {name} overtook this one")
        new = encode_declaration(record.declaration) if record else None
        entry = pb.DeclarationChange(
            name=name,
            revision=revision,
            changed_unix_ms=new.declared_unix_ms if new else round(time.time() * 1000),
            source=source,
            caller=author.caller,
            declaration=new,
            replaced=encode_declaration(held.declaration) if held else None,
            replaced_revision=held.revision if held else 0,
        )
        past = history.of_declaration(entry, author.owner)
        return Change(revision, {(name, source): record}, history=past)


def _repeats(declaration: Declaration, held: DeclarationRecord | None) -> bool:
    return held is not None and held.declaration.spelling == declaration.spelling
