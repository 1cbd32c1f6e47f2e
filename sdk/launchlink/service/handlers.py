"""The RPCs: each checks its request, and hands it to the registry."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from launchlink.model.errors import InvalidInput, LaunchlinkError, NotFound, Replaced
from launchlink.model.names import MAX_WORD, check_name, check_prefix, check_word
from launchlink.model.phases import Phase
from launchlink.model.view import MAX_REASON
from launchlink.service.keeper import Keeper
from launchlink.service.records import Change
from launchlink.wire import rpc
from launchlink.wire.declarations import check_declaration, encode_declaration
from launchlink.wire.status import encode_error
from launchlink.wire.v1 import service_pb2 as pb

Reply = Message | bytes


class Handlers:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._registry = keeper.registry
        self._lease_ms = round(keeper.lease * 1000)

    def table(self) -> grpc.GenericRpcHandler:
        methods: dict[rpc.Rpc[Any, Any], Callable[[Any], Any]] = {
            rpc.DECLARE: self.declare,
            rpc.WITHDRAW: self.withdraw,
            rpc.REPORT_EXIT: self.report_exit,
            rpc.ATTACH: self.attach,
            rpc.REPORT: self.report,
            rpc.RENEW: self.renew,
            rpc.GET: self.get,
            rpc.WATCH: self.watch,
            rpc.LIST_DECLARATIONS: self.list_declarations,
        }
        handlers = {method.name: _handler(method, answer) for method, answer in methods.items()}
        return grpc.method_handlers_generic_handler(rpc.SERVICE, handlers)

    async def declare(self, request: pb.DeclareRequest) -> Reply:
        declaration = check_declaration(request.declaration)
        await self._keeper.write(lambda: self._registry.declare(declaration, request.next_start))
        return pb.DeclareResponse(epoch=self._registry.epoch, revision=self._registry.revision)

    async def withdraw(self, request: pb.WithdrawRequest) -> Reply:
        name, source = check_name(request.name), check_word("source", request.source)
        removed = await self._keeper.write(lambda: self._registry.withdraw(name, source))
        return pb.WithdrawResponse(removed=removed)

    async def report_exit(self, request: pb.ReportExitRequest) -> Reply:
        def end() -> Change | None:
            try:
                engine = self._registry.holder(check_name(request.name), request.incarnation)
            except Replaced:
                return None
            phase = Phase.FAILED if request.failed else Phase.STOPPED
            return self._registry.end([engine], phase, request.reason[:MAX_REASON])

        await self._keeper.write(end)
        return pb.ReportExitResponse()

    async def attach(self, request: pb.AttachRequest) -> Reply:
        check_name(request.name)
        check_word("incarnation", request.incarnation)
        for source in request.expect:
            check_word("source", source)
        if max(map(len, (request.kind, request.version, request.launch_id))) > MAX_WORD:
            raise InvalidInput(f"kind, version and launch_id have at most {MAX_WORD} characters")
        await self._keeper.write(lambda: self._registry.attach(request))
        view = self._registry.holder(request.name, request.incarnation).view
        self._keeper.renew(request.name)
        seal = pb.Seal(
            declarations=view.declarations, epoch=view.epoch, revision=view.attached_revision
        )
        return pb.AttachResponse(seal=seal, lease_ms=self._lease_ms)

    async def report(self, request: pb.ReportRequest) -> Reply:
        check_name(request.name)
        if not 0 < request.sequence < 2**63:
            raise InvalidInput("a report's sequence is from 1 to 2^63")
        if await self._keeper.write(lambda: self._registry.report(request)):
            self._keeper.renew(request.name)
        return pb.ReportResponse(lease_ms=self._lease_ms)

    async def renew(self, request: pb.RenewRequest) -> Reply:
        engine = self._registry.holder(check_name(request.name), request.incarnation)
        self._keeper.renew(request.name)
        sequence = engine.sequence if engine.phase.live else 0
        return pb.RenewResponse(lease_ms=self._lease_ms, sequence=sequence)

    async def get(self, request: pb.GetRequest) -> Reply:
        if not (engine := self._registry.engines.get(check_name(request.name))):
            raise NotFound(request.name)
        return engine.frame(request.summary)

    async def watch(self, request: pb.WatchRequest) -> AsyncIterator[Reply]:
        registry = self._registry
        with self._keeper.fanout.watch(check_prefix(request.name)) as watcher:
            synced = pb.Synced(epoch=registry.epoch, revision=registry.revision)
            for name in list(registry.engines.under(request.name)):
                if engine := registry.engines.get(name):
                    yield engine.frame(request.summary)
            yield pb.WatchResponse(synced=synced)
            while not request.once and (changed := await watcher.next()):
                engine = registry.engines.get(changed)
                yield engine.frame(request.summary) if engine else pb.WatchResponse(removed=changed)

    async def list_declarations(self, request: pb.ListDeclarationsRequest) -> AsyncIterator[Reply]:
        for declaration in self._registry.declarations(check_prefix(request.name)):
            yield pb.ListDeclarationsResponse(declaration=encode_declaration(declaration))


def _handler(method: rpc.Rpc[Any, Any], answer: Callable[[Any], Any]) -> Any:
    async def handle(payload: bytes, context: Any) -> Reply | None:
        try:
            request = _parse(method, payload)
            if not method.streams:
                unary: Awaitable[Reply] = answer(request)
                return await unary
            async with contextlib.aclosing(answer(request)) as replies:
                async for reply in replies:
                    await context.write(reply)
        except LaunchlinkError as error:
            await context.abort(*encode_error(error))
        return None

    if method.streams:
        return grpc.unary_stream_rpc_method_handler(handle, response_serializer=_serialize)
    return grpc.unary_unary_rpc_method_handler(handle, response_serializer=_serialize)


def _parse(method: rpc.Rpc[Any, Any], payload: bytes) -> Any:
    method.check_size(len(payload))
    try:
        return method.request.FromString(payload)
    except DecodeError:
        raise InvalidInput(f"the request is not a {method.request.__name__}") from None


def _serialize(reply: Reply) -> bytes:
    return reply if isinstance(reply, bytes) else reply.SerializeToString()
