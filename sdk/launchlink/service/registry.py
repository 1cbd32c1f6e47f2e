"""The service's state, and the change that each request would make to it. No I/O."""

from __future__ import annotations

import time
from collections.abc import Iterable

from google.protobuf.message import DecodeError

from launchlink.model.declarations import Declaration
from launchlink.model.errors import (
    Conflict,
    InvalidInput,
    NameInUse,
    Replaced,
    SourcesMissing,
    TooLate,
)
from launchlink.model.names import lineage
from launchlink.model.phases import Phase, check_transition
from launchlink.model.precedence import clashes, has_taken, same_seal, seal
from launchlink.model.resolution import pending, unanswered
from launchlink.model.view import State, View
from launchlink.service.records import Change, DeclarationRecord, EngineRecord, NameMap
from launchlink.wire.declarations import check_declaration, encode_declaration
from launchlink.wire.rpc import MAX_VIEW
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.v1 import view_pb2
from launchlink.wire.views import decode_view, encode_state, encode_word


class Registry:
    """A method that returns a Change has changed nothing yet. `apply` does, once it is stored."""

    def __init__(self, epoch: str) -> None:
        self.epoch = epoch
        self.revision = 0
        self.engines: NameMap[EngineRecord] = NameMap()
        self._declarations: NameMap[dict[str, DeclarationRecord]] = NameMap()

    def apply(self, change: Change) -> None:
        self.revision = change.revision
        for (name, source), record in change.declarations.items():
            sources = {**(self._declarations.get(name) or {}), source: record}
            self._declarations.put(name, {s: r for s, r in sources.items() if r} or None)
        for name, engine in change.engines.items():
            self.engines.put(name, engine)

    def declarations(self, name: str) -> list[Declaration]:
        """Those at, above and below the name, oldest first."""
        above = (self._declarations.get(broader) or {} for broader in lineage(name)[:-1])
        places = (*above, *self._declarations.under(name).values())
        records = (record for sources in places for record in sources.values())
        return [record.declaration for record in sorted(records, key=lambda r: r.revision)]

    def declare(self, declaration: Declaration, next_start: bool) -> Change | None:
        existing = self.declarations(declaration.name)
        if found := clashes(declaration, existing):
            raise Conflict(declaration.name, found)
        unchanged = declaration in existing
        started = [
            name
            for name, engine in self.engines.under(declaration.name).items()
            if engine.holds_name
            and not has_taken(engine.sealed, declaration)
            # A restored engine may have taken the same under another name.
            and (engine.view.stale or not unchanged)
        ]
        if started and not next_start:
            raise TooLate(declaration.name, started)
        return None if unchanged else self._set(declaration.name, declaration.source, declaration)

    def withdraw(self, name: str, source: str) -> Change | None:
        held = source in (self._declarations.get(name) or {})
        return self._set(name, source, None) if held else None

    def _set(self, name: str, source: str, declaration: Declaration | None) -> Change:
        engines = {}
        for below, engine in self.engines.under(name).items():
            if engine.phase.ended:
                continue
            kept = [d for d in self.declarations(below) if (d.name, d.source) != (name, source)]
            today = seal(below, kept + ([declaration] if declaration else []))
            if same_seal(engine.sealed, today) == engine.view.stale:
                view = engine.whole_view()
                view.stale = not view.stale
                engines[below] = self._record(view, engine.sequence)
        record = DeclarationRecord(declaration, self.revision + 1) if declaration else None
        return Change(self.revision + 1, {(name, source): record}, engines)

    def attach(self, request: pb.AttachRequest) -> Change | None:
        name, holder = request.name, self.engines.get(request.name)
        if holder and holder.view.incarnation == request.incarnation:
            self.holder(name, request.incarnation)  # An incarnation that has ended stays so.
            return None
        declarations = self.declarations(name)
        sealed = today = seal(name, declarations)
        if request.HasField("resume"):
            if holder and not self._outranks(request.resume, holder):
                raise Replaced(name)
            sealed = tuple(map(check_declaration, request.resume.declarations))
        elif holder and holder.holds_name:
            raise NameInUse(name)
        elif missing := set(request.expect) - {
            d.source for d in declarations if len(d.name) <= len(name)
        }:
            raise SourcesMissing(name, sorted(missing))
        state = State(kind=request.kind, version=request.version, receipts=pending(sealed))
        view = view_pb2.View(
            name=name,
            incarnation=request.incarnation,
            epoch=self.epoch,
            attached_revision=self.revision + 1,
            launch_id=request.launch_id,
            declarations=map(encode_declaration, sealed),
            stale=not same_seal(sealed, today),
            previous=_ending(holder) if holder else None,
            state=encode_state(state),
        )
        record = self._record(view, sequence=0)
        _as_readers_see(record)
        return Change(self.revision + 1, engines={name: record})

    def _outranks(self, returning: pb.Seal, holder: EngineRecord) -> bool:
        if returning.epoch == self.epoch:  # A holder with an earlier seal is from an older backup.
            return returning.revision > holder.view.attached_revision
        return not holder.holds_name

    def holder(self, name: str, incarnation: str) -> EngineRecord:
        engine = self.engines.get(name)
        if not engine or engine.view.incarnation != incarnation or engine.phase.ended:
            raise Replaced(name)
        return engine

    def report(self, request: pb.ReportRequest) -> Change | None:
        known = self.engines.get(request.name)
        if known and known.view.incarnation == request.incarnation:
            revives = known.phase is Phase.LOST and request.sequence == known.sequence
            if request.sequence <= known.sequence and not revives:
                return None
        engine = self.holder(request.name, request.incarnation)
        view = pb.GetResponse.FromString(engine.summary).view
        view.state.CopyFrom(request.state)
        view.resolution.CopyFrom(request.resolution)
        record = self._record(view, request.sequence)
        seen = _as_readers_see(record)
        if seen.phase is Phase.LOST:
            raise InvalidInput("only the service can find an engine lost")
        if seen.detached and seen.phase is not Phase.STANDBY:
            raise InvalidInput("only an engine in standby can be detached")
        check_transition(engine.phase, seen.phase)
        if missing := unanswered(engine.sealed, seen.receipts):
            raise InvalidInput(f"no receipt for {missing[0].field} of {missing[0].source}")
        return Change(self.revision + 1, engines={request.name: record})

    def end(self, engines: Iterable[EngineRecord], phase: Phase, reason: str) -> Change | None:
        """Ends engines, or finds them lost, on somebody else's word."""
        records = {}
        for engine in engines:
            view = engine.whole_view()
            view.state.phase, view.state.reason = encode_word(phase), reason
            view.state.detached = False
            records[view.name] = self._record(view, engine.sequence)
        return Change(self.revision + 1, engines=records) if records else None

    def forget(self, before: float) -> Change | None:
        """Drops the engines that have been ended or lost since before that time."""
        engines = self.engines.under("").items()
        old = [name for name, e in engines if e.changed_at < before and not e.phase.live]
        return Change(self.revision + 1, engines=dict.fromkeys(old)) if old else None

    def _record(self, view: view_pb2.View, sequence: int) -> EngineRecord:
        view.revision = self.revision + 1
        if view.state.phase in (view_pb2.PHASE_STOPPED, view_pb2.PHASE_FAILED):
            view.state.ClearField("kv")  # Nobody should dial an engine that has ended.
            view.state.ClearField("metrics")
        return EngineRecord.of(view, sequence, time.time())


def _as_readers_see(record: EngineRecord) -> View:
    """Refuses a view that would break every watch that it appears in."""
    if len(record.full) > MAX_VIEW:
        raise InvalidInput(f"a view has at most {MAX_VIEW} bytes, not {len(record.full)}")
    try:
        return decode_view(record.whole_view())
    except DecodeError:
        raise InvalidInput("a value is nested too deeply") from None


def _ending(engine: EngineRecord) -> view_pb2.Ending:
    phase = engine.phase
    if phase.live:
        phase = Phase.LOST if engine.holds_name else Phase.STOPPED
    return view_pb2.Ending(
        incarnation=engine.view.incarnation,
        phase=encode_word(phase),
        reason=engine.view.state.reason,
        failures=0 if phase is Phase.STOPPED else engine.view.previous.failures + 1,
    )
