"""What every call passes first: who is calling, whether they may, and whether it is too much."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from launchlink.model.errors import InvalidInput, LaunchlinkError, Unauthenticated
from launchlink.model.names import MAX_NAME
from launchlink.service.rpc.load import Load
from launchlink.service.rpc.sessions import Link
from launchlink.service.security.access import Grant, Role
from launchlink.service.security.bearers import Bearers
from launchlink.service.state.mirror import Mirror
from launchlink.service.telemetry.log import note
from launchlink.service.telemetry.metrics import Metrics
from launchlink.wire import rpc
from launchlink.wire.status import encode_error

Reply = Message | bytes
Send = Callable[[Reply], Awaitable[None]]
Methods = Mapping[rpc.Rpc[Any, Any], tuple[Role, Callable[..., Any]]]

_REVOKED = "the token was revoked, or its rights changed"


class Interceptor:
    def __init__(self, bearers: Bearers, mirror: Mirror, metrics: Metrics) -> None:
        self._bearers = bearers
        self._mirror = mirror
        self._metrics = metrics
        self._loads: dict[tuple[str, bool], Load] = {}
        metrics.watches.set_function(
            lambda: sum(load.under_way["watches"] for load in list(self._loads.values()))
        )

    def before(self, methods: Methods) -> grpc.GenericRpcHandler:
        handlers = {method.name: self._handler(method, *rest) for method, rest in methods.items()}
        return grpc.method_handlers_generic_handler(rpc.SERVICE, handlers)

    def end_revoked_streams(self) -> None:
        for stream in (*self._mirror.fanout, *self._mirror.leases.sessions.values()):
            if not self._bearers.still_holds(stream.grant):
                stream.end(Unauthenticated(_REVOKED))

    def _handler(self, method: rpc.Rpc[Any, Any], role: Role, answer: Callable[..., Any]) -> Any:
        succeeded = self._metrics.requests.labels(method.name, "OK")

        # Each is taken for a stream of requests, or gRPC would read the request before the checks.
        async def handle(_: object, context: Any) -> Reply | None:
            grant, request, reply = None, None, None
            try:
                grant = self._identify(context, role)
                grant.check_role(role)
                self._mirror.check_present()
                key = grant.owner or grant.caller, role is Role.ENGINE
                load = self._loads.get(key) or self._loads.setdefault(key, Load(*key))
                with load.call(method):
                    payload = await load.receive(method, context.read)
                    request = _parse(method, payload)
                    with load.holding(len(payload)):
                        if method is rpc.SESSION:
                            await answer(request, grant, _link(method, request, load, context))
                        elif method.streams:
                            await answer(request, grant, context.write)
                        else:
                            reply = await answer(request, grant)
            except LaunchlinkError as error:
                self._refuse(method, grant, _name_in(request), error, context)
            else:
                succeeded.inc()
            return reply

        if method.streams:
            return grpc.stream_stream_rpc_method_handler(handle, response_serializer=_serialize)
        return grpc.stream_unary_rpc_method_handler(handle, response_serializer=_serialize)

    def _refuse(
        self,
        method: rpc.Rpc[Any, Any],
        grant: Grant | None,
        name: str | None,
        error: LaunchlinkError,
        context: Any,
    ) -> None:
        code, text, trailers = encode_error(error)
        self._metrics.requests.labels(method.name, code.name).inc()
        who = {"caller": grant and grant.caller, "peer": context.peer()}
        note("refused", method=method.name, **who, code=code.name, name=name, why=text)
        # Not `abort`, whose exception would keep the request in memory until the next collection.
        context.set_code(code)
        context.set_details(text)
        context.set_trailing_metadata(trailers)
        error.__traceback__ = None

    def _identify(self, context: Any, role: Role) -> Grant:
        if not self._bearers.files:  # It could open the socket, or has shown a certificate.
            (name, *_) = context.auth_context().get("x509_common_name") or [b"anonymous"]
            return Grant(name.decode(errors="replace"))
        header = dict(iter(context.invocation_metadata())).get("authorization", "")
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("this service needs a token: set LAUNCHLINK_TOKEN_FILE")
        return self._bearers.grant(token, role)


def _link(method: rpc.Rpc[Any, Any], first: Any, load: Load, context: Any) -> Link:
    async def read() -> Any:
        payload = await context.read()
        return _parse(method, payload) if isinstance(payload, bytes) else None

    return Link(first, read, context.write, lambda request: load.holding(request.ByteSize()))


def _name_in(request: Any) -> str | None:
    """What the request is about, cut to the length of a valid name."""
    return getattr(getattr(request, "declaration", request), "name", "")[:MAX_NAME] or None


def _parse(method: rpc.Rpc[Any, Any], payload: bytes) -> Any:
    method.check_size(len(payload))
    try:
        return method.request.FromString(payload)
    except DecodeError:
        kind = method.request.__name__
        raise InvalidInput(f"the request is not a {kind}, or is nested too deeply") from None


def _serialize(reply: Reply) -> bytes:
    return reply if isinstance(reply, bytes) else reply.SerializeToString()
