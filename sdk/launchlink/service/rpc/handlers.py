"""The RPCs: each checks its request, and hands it to the registry."""

from __future__ import annotations

import asyncio
import contextlib
from functools import partial

from launchlink.model.declarations import Declaration
from launchlink.model.errors import (
    InvalidInput,
    NotFound,
    Rejected,
    Replaced,
    ServiceError,
)
from launchlink.model.names import check_word
from launchlink.model.phases import Phase
from launchlink.model.precedence import Clash, Conflict
from launchlink.model.preview import Effect
from launchlink.model.state import MAX_REASON
from launchlink.service.rpc import known_engines, pods
from launchlink.service.rpc.checking import Checking
from launchlink.service.rpc.interceptor import Methods, Reply, Send
from launchlink.service.rpc.past import PastHandlers
from launchlink.service.rpc.reader import Reader
from launchlink.service.rpc.sessions import EngineSession, Link
from launchlink.service.security.access import Grant, Role
from launchlink.service.state import limits
from launchlink.service.state.declared import Author
from launchlink.service.state.maintenance import Maintenance
from launchlink.service.state.records import Change
from launchlink.service.state.registry import Registry
from launchlink.service.state.store import Store
from launchlink.service.telemetry.log import note
from launchlink.wire import rpc
from launchlink.wire.declarations import encode_declaration
from launchlink.wire.packing import FAST, pack
from launchlink.wire.records import encoder
from launchlink.wire.status import encode_clash
from launchlink.wire.v1 import service_pb2 as pb

_MARK_WITHIN = 1.5
_MAX_CLASHES = 1000
_MAX_EARLIER = 4096


class Handlers:
    def __init__(self, maintenance: Maintenance, store: Store) -> None:
        self._reader = Reader(maintenance.mirror, store)
        self._store = store
        self._checked = Checking().checked
        self._past = PastHandlers(maintenance, self._reader, store)
        self._maintenance = maintenance
        self._mirror = maintenance.mirror
        self._write = maintenance.writer.write
        self._write_with_fields = maintenance.writer.write_with_fields
        self._lease_ms = round(maintenance.mirror.leases.length * 1000)

    def methods(self) -> Methods:
        return {
            rpc.GET_REVISION: (Role.LAUNCHER, self.get_revision),
            rpc.DECLARE: (Role.LAUNCHER, self.declare),
            rpc.PREVIEW: (Role.LAUNCHER, self.preview),
            rpc.WITHDRAW: (Role.LAUNCHER, self.withdraw),
            rpc.REPORT_EXIT: (Role.LAUNCHER, self.report_exit),
            rpc.ATTACH: (Role.ENGINE, self.attach),
            rpc.SESSION: (Role.ENGINE, self.session),
            rpc.REPORT: (Role.ENGINE, self.report),
            rpc.RENEW: (Role.ENGINE, self.renew),
            rpc.GET: (Role.READER, self.get),
            rpc.WATCH: (Role.READER, self.watch),
            rpc.LIST_DECLARATIONS: (Role.READER, self.list_declarations),
            rpc.LIST_HISTORY: (Role.READER, self._past.list_history),
            rpc.GET_PAST: (Role.READER, self._past.get_past),
        }

    async def get_revision(self, _request: pb.GetRevisionRequest, _grant: Grant) -> Reply:
        now = await self._maintenance.current()
        return pb.GetRevisionResponse(basis=pb.Basis(epoch=now.epoch, revision=now.revision))

    async def declare(self, request: pb.DeclareRequest, grant: Grant) -> Reply:
        grant.check_name(request.declaration.name)
        (declared,) = await self._checked([request.declaration], grant)
        response, author = pb.DeclareResponse(), _author(grant, declared.name)
        if not request.next_start:
            await self._learn_who_lives(declared.name)
        rejected = {}
        if not request.force:
            rejected = await self._rejected(await self._maintenance.current(), declared)

        def decide(registry: Registry) -> Change | None:
            change = registry.declare(declared, request.next_start, request.basis, author)
            if change and rejected:
                raise Rejected(declared.name, rejected)
            response.epoch, response.revision = registry.epoch, (change or registry).revision
            return change

        changed = await self._write(decide, author.owner)
        note(
            "declared",
            caller=grant.caller,
            name=declared.name,
            source=declared.source,
            features=[feature.kind for feature in declared.features],
            require=list(declared.require),
            prefer=list(declared.prefer),
            next_start=request.next_start,
            changed=changed,
        )
        await self._mark_stale(declared.name)
        return response

    async def preview(self, request: pb.PreviewRequest, grant: Grant, send: Send) -> None:
        """The steps of `declare`, on a copy of the declarations."""
        if len(request.after) > _MAX_EARLIER:
            raise InvalidInput(f"a dry run takes at most {_MAX_EARLIER} earlier declarations")
        messages = [*request.after, request.declaration]
        for message in messages:
            grant.check_name(message.name)
        *earlier, declared = await self._checked(messages, grant)
        await self._learn_who_lives(declared.name)
        registry = (await self._maintenance.current()).supposing(earlier, around=declared.name)
        clashes: tuple[Clash, ...] = ()
        try:
            # As for the next start, since each effect says whether it needs that.
            registry.declare(declared, True, pb.Basis(), _author(grant, declared.name))
        except Conflict as conflict:
            clashes = conflict.clashes[:_MAX_CLASHES]
        rejected = await self._rejected(registry, declared)
        await send(pb.PreviewResponse(clashes=map(encode_clash, clashes), rejected=rejected))
        encode = encoder(Effect, pb.Effect.DESCRIPTOR)
        async for effect in known_engines.effects(registry, self._reader, declared):
            await send(pb.PreviewResponse(effect=pb.Effect(**encode(effect))))

    async def _learn_who_lives(self, name: str) -> None:
        """Only an engine that lives can make a declaration too late."""
        if self._mirror.leases.unheard:
            await self._reader.await_word(self._mirror.registry.engines.names_under(name))

    async def _rejected(self, registry: Registry, declared: Declaration) -> dict[str, str]:
        return await known_engines.rejected_by_all(registry, self._reader, self._store, declared)

    async def withdraw(self, request: pb.WithdrawRequest, grant: Grant) -> Reply:
        name, source = grant.check_name(request.name), check_word("source", request.source)
        author = _author(grant, name)
        removed = await self._write(
            lambda registry: registry.declared.withdraw(name, source, request.basis, author),
            author.owner,
        )
        note("withdrew", caller=grant.caller, name=name, source=source, changed=removed)
        await self._mark_stale(name)
        return pb.WithdrawResponse(removed=removed)

    async def _mark_stale(self, name: str) -> None:
        # The declaration is stored, so this must not pass for a refusal. Maintenance catches up.
        if self._mirror.registry.unjudged:
            with contextlib.suppress(ServiceError, asyncio.TimeoutError):
                await asyncio.wait_for(self._maintenance.mark_stale(name), _MARK_WITHIN)

    async def report_exit(self, request: pb.ReportExitRequest, grant: Grant) -> Reply:
        name, reason = grant.check_name(request.name), request.reason[:MAX_REASON]
        phase = Phase.FAILED if request.failed else Phase.STOPPED

        def end(registry: Registry) -> Change | None:
            if request.launch_id:
                launch = check_word("launch id", request.launch_id)
                return registry.exit_unattached(
                    name, launch, phase, reason, grant.owner_of_engine(name)
                )
            try:
                registry.holder(name, request.incarnation)
            except Replaced:
                return None
            return registry.end(name, phase, reason)

        await self._write_with_fields(end, name, grant.owner_of_engine(name))
        return pb.ReportExitResponse()

    async def attach(self, request: pb.AttachRequest, grant: Grant) -> Reply:
        name = grant.check_name(request.name)
        limits.check_attach(request)
        refusal = None
        if request.HasField("resume"):
            refusal = await self._check_seal(request.resume, grant)
        else:  # The holder of the name may have just died.
            await self._reader.await_word([name])
        owner, touches = grant.owner_of_engine(name), pods.touched(grant, name)
        for left in pods.left_behind(self._mirror.registry, grant, name):
            await self._write(partial(pods.give_up, name=left), owner)

        def decide(registry: Registry) -> Change | None:
            pods.check_only_name(registry, grant, name)
            # An engine that the service still knows keeps its seal, even from an older release.
            if (change := registry.attach(request, owner)) and refusal:
                raise refusal
            return change

        if await self._write_with_fields(decide, name, owner, touches):
            note("attached", caller=grant.caller, name=name, incarnation=request.incarnation)
        view = self._mirror.registry.holder(name, request.incarnation).view()
        self._mirror.leases.renew(name)
        seal = pb.Seal(
            declarations=view.declarations,
            epoch=view.epoch,
            revision=view.attached_revision,
            unix_ms=view.attached_unix_ms,
        )
        return pb.AttachResponse(seal=seal, lease_ms=self._lease_ms)

    async def _check_seal(self, seal: pb.Seal, grant: Grant) -> InvalidInput | None:
        """Leaves its declarations as checked, or else removes them and gives the reason."""
        try:
            checked = await self._checked(seal.declarations, grant)
        except InvalidInput as refusal:
            return refusal
        finally:
            seal.ClearField("declarations")
        seal.declarations.extend(map(encode_declaration, checked))
        return None

    async def session(self, first: pb.SessionRequest, grant: Grant, link: Link) -> None:
        name, incarnation = grant.check_name(first.name), first.incarnation
        # If the mirror is behind, the engine attaches or reports again, which does no harm.
        session = EngineSession(self._mirror, name, incarnation, grant)
        await session.serve(link, partial(self._report, grant, name, incarnation))

    async def report(self, request: pb.ReportRequest, grant: Grant) -> Reply:
        name = grant.check_name(request.name)
        with contextlib.suppress(Replaced):  # Even a report that is refused shows that it lives.
            self._mirror.registry.holder(name, request.incarnation)
            self._mirror.leases.renew(name)
        # Equal fields must give equal bytes, or they would be stored again with each report.
        fields = pack(request.resolution.SerializeToString(deterministic=True), FAST)
        report = pb.SessionRequest(sequence=request.sequence, state=request.state, fields=fields)
        await self._report(grant, name, request.incarnation, report)
        return pb.ReportResponse(lease_ms=self._lease_ms)

    async def _report(
        self, grant: Grant, name: str, incarnation: str, request: pb.SessionRequest
    ) -> None:
        limits.check_report(request)
        owner = grant.owner_of_engine(name)

        def decide(registry: Registry) -> Change | None:
            if (engine := registry.engines.get(name)) and engine.phase is Phase.LOST:
                pods.check_only_name(registry, grant, name)
            return registry.report(name, incarnation, request, owner)

        await self._write(decide, owner, pods.touched(grant, name))

    async def renew(self, request: pb.RenewRequest, grant: Grant) -> Reply:
        # If the mirror is behind, the engine attaches or reports again, which does no harm.
        engine = self._mirror.registry.holder(grant.check_name(request.name), request.incarnation)
        self._mirror.leases.renew(request.name)
        return pb.RenewResponse(lease_ms=self._lease_ms, sequence=engine.acknowledged)

    async def get(self, request: pb.GetRequest, grant: Grant) -> Reply:
        name = grant.check_name(request.name)
        await self._maintenance.current()
        if not (found := [frame async for frame in self._reader.settled([name], request.summary)]):
            raise NotFound(name)
        return found[0]

    async def watch(self, request: pb.WatchRequest, grant: Grant, send: Send) -> None:
        prefix, registry = grant.check_prefix(request.name), await self._maintenance.current()
        if request.judged:
            await self._maintenance.mark_stale(prefix)
        synced = pb.WatchResponse(
            synced=pb.Synced(epoch=registry.epoch, revision=registry.revision)
        )
        names = list(filter(grant.covers, registry.engines.names_under(prefix)))
        with self._mirror.fanout.watch(prefix, grant) as watcher:
            if not request.once:
                return await self._reader.follow(watcher, names, request.summary, synced, send)
            async for frame in self._reader.settled(names, request.summary):
                watcher.check()
                await send(frame)
            return await send(synced)

    async def list_declarations(
        self, request: pb.ListDeclarationsRequest, grant: Grant, send: Send
    ) -> None:
        prefix = grant.check_prefix(request.name)
        for declaration in (await self._maintenance.current()).declared.around(prefix):
            if grant.covers(declaration.name):
                await send(pb.ListDeclarationsResponse(declaration=encode_declaration(declaration)))


def _author(grant: Grant, name: str) -> Author:
    return Author(grant.caller, grant.owner_of(name))
