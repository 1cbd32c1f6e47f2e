"""The service's state, and the change that each request would make to it. No I/O."""

from __future__ import annotations

import contextlib
import copy
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from launchlink.model.declarations import Declaration
from launchlink.model.endings import UNTIL_IT_ENDS
from launchlink.model.errors import (
    InvalidInput,
    NameInUse,
    Replaced,
    SourcesMissing,
    TooLate,
)
from launchlink.model.phases import Phase, check_transition
from launchlink.model.precedence import Conflict, clashes, seal
from launchlink.model.resolution import pending, unanswered
from launchlink.model.secrets import Redactor
from launchlink.model.state import State
from launchlink.service.state import history
from launchlink.service.state.declared import Author, Declared
from launchlink.service.state.limits import check_resolution, check_size
from launchlink.service.state.name_map import NameMap
from launchlink.service.state.old_secrets import hide_in_reason, hide_in_view
from launchlink.service.state.records import Change, EngineRecord, sealed_in
from launchlink.service.state.seals import Digest
from launchlink.service.state.shares import Shares
from launchlink.service.state.staleness import set_pending, views_for
from launchlink.wire.declarations import decode_declaration, encode_declaration
from launchlink.wire.state import decode_state, decode_word, encode_state, encode_word
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.v1 import view_pb2

# What declarations may make of a summary that an older release stored, and no share bounds.
_MOST_UNCHARGED = 16 << 10


class FieldsNotLoaded(Exception):
    """A decision needs an engine's fields from the store."""


class Registry:
    """A method that returns a Change has changed nothing yet. `apply` does, once it is stored."""

    def __init__(self, epoch: str, everything: Change, capacity: int) -> None:
        self.epoch = epoch
        self.engines: NameMap[EngineRecord] = NameMap()
        self.declared = Declared(epoch, everything.revision)
        self.history = history.Index()
        self.shares = Shares(capacity)
        self.fields: dict[str, bytes] = {}
        """Packed, of live engines only. What is not here is read from the store."""
        self.unjudged: dict[str, int] = {}
        """The engines that `judge` must look at, each with the revision that made it so."""
        self._by_last_segment: dict[str, set[str]] = {}
        """The names of live engines."""
        self._put(everything)
        self._review(everything.engines)

    def apply(self, change: Change) -> None:
        self._put(change)
        for above in {name for name, _ in change.declarations}:
            self._review(self.engines.names_under(above))
        # An observer's view may now have room for what it could not be handed.
        self._review(name for name, e in change.engines.items() if e and e.observes and e.stale)

    def _put(self, change: Change) -> None:
        self.revision = change.revision
        self.declared.apply(change)
        self.history.apply(change.history)
        self.shares.apply(change)
        for name, engine in change.engines.items():
            self.engines.put(name, engine)
            if name in change.fields:
                self.fields[name] = change.fields[name]
            self.unload_if_over(name)
            self._index(name, live=bool(engine and engine.phase.live))

    def _index(self, name: str, *, live: bool) -> None:
        last = name.rpartition("/")[2]
        names = self._by_last_segment.setdefault(last, set())
        (names.add if live else names.discard)(name)
        if not names:
            del self._by_last_segment[last]

    def unload_if_over(self, name: str) -> None:
        if not ((engine := self.engines.get(name)) and engine.phase.live):
            self.fields.pop(name, None)

    def _fields_of(self, name: str, engine: EngineRecord) -> bytes:
        if engine.sequence and name not in self.fields:
            raise FieldsNotLoaded(name)
        return self.fields.get(name, b"")

    def _review(self, names: Iterable[str]) -> None:
        for name in names:
            if (engine := self.engines.get(name)) and not engine.phase.ended:
                self.unjudged[name] = self.revision

    def needs_judging(self, name: str) -> bool:
        """It is quick to tell that most do not."""
        engine = self.engines.get(name)
        return bool(engine and (engine.stale or self._is_behind(name, engine)))

    def _is_behind(self, name: str, engine: EngineRecord) -> bool:
        """Whether today's declarations are not those that it took."""
        return engine.seal != self.declared.digest_of_today(name)

    def supposing(self, declarations: Sequence[Declaration], around: str) -> Registry:
        """For a dry run at one name: the same engines, once these were declared."""
        supposed = copy.copy(self)
        supposed.declared = self.declared.supposing(declarations, around)
        return supposed

    def too_late_for(self, declaration: Declaration) -> list[str]:
        ours = Digest.of([encode_declaration(declaration)])
        wanted = b"" if declaration.empty else ours.wants
        held = self.declared.get(declaration.name, declaration.source)
        unchanged = held is not None and held.spelling == declaration.spelling
        return [
            name
            for name, engine in self.engines.under(declaration.name).items()
            if engine.holds_name
            and not engine.observes
            and engine.seal.wants_at(ours.places) != wanted
            # A restored engine may have taken the same under another name.
            and not (unchanged and engine.seal.wants == self.declared.digest_of_today(name).wants)
        ]

    def declare(
        self, declaration: Declaration, next_start: bool, basis: pb.Basis, author: Author
    ) -> Change | None:
        if found := clashes(declaration, self.declared.around(declaration.name)):
            raise Conflict(declaration.name, found)
        change = self.declared.put(declaration, basis, author)
        place = declaration.name, declaration.source
        if change and (record := change.declarations[place]):
            self.shares.declarations.check(place, record.owner, record.size)
        if not next_start and (started := self.too_late_for(declaration)):
            raise TooLate(declaration.name, started)
        return change

    def judge(self, name: str) -> Change | None:
        """Puts its `pending` and `stale` right or, if it only observes, its declarations."""
        if not (engine := self.engines.get(name)) or engine.phase.ended:
            return None
        if self._is_behind(name, engine):
            record = self._judged(name, engine, self._fields_of(name, engine))
        else:
            set_pending(view := engine.view(), ())
            record = self._amended(engine, view)
        if record.seal == engine.seal and record.view().pending == engine.view().pending:
            return None
        return Change(self.revision + 1, engines={name: record})

    def _judged(self, name: str, engine: EngineRecord, fields: bytes) -> EngineRecord:
        view, abridged = views_for(engine, fields, self.declared.today(name))
        if not self.declared.are_harmless(name):  # The view is about to quote them.
            engine = replace(engine, harmless=False)
        record = self._amended(engine, view)
        with contextlib.suppress(InvalidInput):
            if engine.owner or len(record.summary) <= _MOST_UNCHARGED:
                return self._admitted(name, record, fields)
        return self._amended(engine, abridged)

    def attach(self, request: pb.AttachRequest, owner: str) -> Change | None:
        name, holder = request.name, self.engines.get(request.name)
        if holder and holder.incarnation == request.incarnation:
            self.holder(name, request.incarnation)  # An incarnation that has ended stays so.
            return None
        declarations = self.declared.covering(name)
        sealed = seal(name, declarations)
        if request.HasField("resume"):
            if holder and not self._outranks(request.resume, holder):
                raise Replaced(name)
            sealed = tuple(map(decode_declaration, request.resume.declarations))
        elif holder and holder.holds_name and (request.observe or not holder.observes):
            raise NameInUse(name)
        elif missing := set(request.expect) - {d.source for d in declarations}:
            raise SourcesMissing(name, sorted(missing))
        mode = "observe" if request.observe else "enforce"
        state = State(
            mode=mode, kind=request.kind, version=request.version, receipts=pending(sealed)
        )
        view = view_pb2.View(
            name=name,
            incarnation=request.incarnation,
            epoch=self.epoch,
            attached_revision=self.revision + 1,
            attached_unix_ms=request.resume.unix_ms or round(time.time() * 1000),
            launch_id=request.launch_id,
            declarations=map(encode_declaration, sealed),
            previous=_ending(holder) if holder else None,
            state=encode_state(state),
        )
        harmless = request.HasField("resume") or self.declared.are_harmless(name)
        record = self._admitted(name, self._first(view, owner, harmless), b"")
        if self._is_behind(name, record):
            record = self._judged(name, record, b"")
        return self._in_place_of(name, record)

    def namesakes(self, name: str) -> dict[str, EngineRecord]:
        """The other live engines whose last segment is this name's."""
        others = self._by_last_segment.get(name.rpartition("/")[2], set()) - {name}
        return {other: engine for other in others if (engine := self.engines.get(other))}

    def _outranks(self, returning: pb.Seal, holder: EngineRecord) -> bool:
        """Whether an engine that attaches again gets its name back from this one."""
        if holder.observes or not holder.holds_name:
            return True
        # After a restore, the store may list an engine that has since been replaced. The later
        # attachment wins.
        if returning.epoch == self.epoch:
            return returning.revision > holder.view().attached_revision
        return returning.unix_ms > holder.view().attached_unix_ms

    def holder(self, name: str, incarnation: str) -> EngineRecord:
        engine = self.engines.get(name)
        if not engine or engine.incarnation != incarnation or engine.phase.ended:
            raise Replaced(name)
        return engine

    def report(
        self, name: str, incarnation: str, request: pb.SessionRequest, owner: str
    ) -> Change | None:
        known = self.engines.get(name)
        if known and known.incarnation == incarnation:
            revives = known.phase is Phase.LOST and request.sequence == known.sequence
            if request.sequence <= known.sequence and not revives:
                return None
        engine, fields, changes = self.holder(name, incarnation), request.fields, request.changes
        view = engine.view()
        # A report often changes only its state or only its fields. The other was checked before.
        repeated = engine.acknowledged and view.state == request.state
        view.state.CopyFrom(request.state)
        # What others have declared since must not cost it the room for its report.
        if judged := not (engine.observes or _ends(view)) and self._is_behind(name, engine):
            set_pending(view, ())
        record = EngineRecord.of(
            view,
            changes,
            request.sequence,
            self._stamp(view),
            owner,
            len(fields),
            engine.harmless,
            engine.seal,
        )
        new_fields = {} if fields == self.fields.get(name) else {name: fields}
        for packed in {*new_fields.values(), changes} - {engine.changes}:
            check_resolution(packed)
        self._admitted(name, record, fields)
        if judged:
            record = self._judged(name, record, fields)
        if not repeated:
            _check_state(engine, view)
        return Change(self.revision + 1, {}, {name: record}, new_fields)

    def end(self, name: str, phase: Phase, reason: str) -> Change | None:
        """Marks an engine as ended or lost, when it cannot report that itself."""
        if not (engine := self.engines.get(name)):
            return None
        view = engine.view()
        view.state.phase, view.state.reason = encode_word(phase), reason
        view.state.detached = False
        return Change(self.revision + 1, engines={name: self._amended(engine, view)})

    def exit_unattached(
        self, name: str, launch_id: str, phase: Phase, reason: str, owner: str
    ) -> Change | None:
        """Records a process that ended before it attached, so that waits for it end too."""
        holder = self.engines.get(name)
        # Most are told apart without being parsed.
        below = (e for e in self.engines.under(name).values() if launch_id.encode() in e.summary)
        if (holder and holder.phase.live) or any(e.view().launch_id == launch_id for e in below):
            return None
        view = view_pb2.View(
            name=name,
            incarnation=launch_id,
            epoch=self.epoch,
            attached_revision=self.revision + 1,
            launch_id=launch_id,
            previous=_ending(holder) if holder else None,
            state=encode_state(State(phase=phase, reason=reason)),
        )
        return self._in_place_of(name, self._first(view, owner, harmless=True))

    def forget(self, name: str, before: float) -> Change | None:
        """Drops an engine that has been ended or lost since before that time."""
        engine = self.engines.get(name)
        return self._in_place_of(name, None) if engine and engine.is_over(before) else None

    def _admitted(self, name: str, record: EngineRecord, fields: bytes) -> EngineRecord:
        """Raises InvalidInput if it is too large for a view, or for its owner's share."""
        check_size(record.summary, fields, record.changes)
        if record.phase.live:
            self.shares.engines.check(name, record.owner, record.size)
        return record

    def _in_place_of(self, name: str, record: EngineRecord | None) -> Change:
        """The incarnation that has the name goes into the history, with its fields."""
        past, revision = {}, self.revision + 1
        if old := self.engines.get(name):
            summary, whole = old.view(), old.full(self._fields_of(name, old))
            if not old.harmless and hide_in_view(summary):
                whole = history.without_secrets(whole)
            past = history.of_engine(summary, whole, old.changed_at, old.owner, revision)
        return Change(revision, {}, {name: record}, {name: b""}, past)

    def _amended(self, engine: EngineRecord, view: view_pb2.View) -> EngineRecord:
        return engine.showing(view, self._stamp(view))

    def _first(self, view: view_pb2.View, owner: str, harmless: bool) -> EngineRecord:
        return EngineRecord.of(view, b"", 0, self._stamp(view), owner, 0, harmless)

    def _stamp(self, view: view_pb2.View) -> float:
        """Makes it the view of the next revision, and gives the time."""
        now = time.time()
        view.revision, view.updated_unix_ms = self.revision + 1, round(now * 1000)
        for part in UNTIL_IT_ENDS if _ends(view) else ():
            view.state.ClearField(part)  # type: ignore[arg-type]
        return now


def _check_state(engine: EngineRecord, reported: view_pb2.View) -> None:
    seen = decode_state(reported.state)
    if seen.phase is Phase.LOST:
        raise InvalidInput("only the service can find an engine lost")
    if seen.detached and seen.phase is not Phase.STANDBY:
        raise InvalidInput("only an engine in standby can be detached")
    check_transition(engine.phase, seen.phase)
    if (seen.mode == "observe") != engine.observes:
        raise InvalidInput("an engine keeps the mode in which it attached")
    # The declarations of one that observes may have changed since it sent this.
    if not engine.observes and (missing := unanswered(sealed_in(reported), seen.receipts)):
        source, _, key = min(missing)
        raise InvalidInput(f"no receipt for {key} of {source}")


def _ends(view: view_pb2.View) -> bool:
    return decode_word(Phase, view.state.phase).ended


def _ending(engine: EngineRecord) -> view_pb2.Ending:
    phase, view = engine.phase, engine.view()
    if phase.live:
        phase = Phase.LOST if engine.holds_name and not engine.observes else Phase.STOPPED
    ending = view_pb2.Ending(
        incarnation=engine.incarnation,
        phase=encode_word(phase),
        reason=view.state.reason,
        failures=0 if phase is Phase.STOPPED else view.previous.failures + 1,
    )
    hide_in_reason(ending, Redactor())  # An older release may have left a secret there.
    return ending
