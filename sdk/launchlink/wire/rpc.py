"""The service's methods, and the options that both ends of a connection need."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from google.protobuf.message import Message

from launchlink.model.errors import InvalidInput
from launchlink.wire.v1 import service_pb2 as pb

SERVICE = "launchlink.v1.LaunchlinkService"

MAX_REQUEST = 1 << 20
MAX_REPORT = 3 << 20
# Under the 4 MiB that gRPC clients accept by default, with room for the reason of an ending.
MAX_VIEW = 4_000_000
KEEPALIVE_MS = 5000

_KEEPALIVE: list[tuple[str, Any]] = [
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", KEEPALIVE_MS),
    ("grpc.http2.ping_timeout_ms", KEEPALIVE_MS),
    ("grpc.http2.max_pings_without_data", 0),  # No limit: a watch can be quiet for days.
]
CHANNEL_OPTIONS = [
    *_KEEPALIVE,
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # Else a new channel inherits another's backoff.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.default_authority", "localhost"),
]
SERVER_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 5),
    ("grpc.keepalive_permit_without_calls", 1),
    # Slower than the clients': a watcher that is merely paused should not be cut off.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
]

Request = TypeVar("Request", bound=Message)
Response = TypeVar("Response", bound=Message)


@dataclass(frozen=True)
class Rpc(Generic[Request, Response]):
    name: str
    request: type[Request]
    response: type[Response]
    streams: bool = False
    limit: int = MAX_REQUEST

    def check_size(self, size: int) -> None:
        if size > self.limit:
            raise InvalidInput(
                f"{self.name} takes at most {self.limit >> 20} MiB, not {size} bytes"
            )

    def start(self, channel: Any, request: Request, timeout: float | None) -> Any:
        """Calls this method on a channel, blocking or of `grpc.aio`."""
        payload = request.SerializeToString()
        self.check_size(len(payload))
        method = channel.unary_stream if self.streams else channel.unary_unary
        path = f"/{SERVICE}/{self.name}"
        return method(path, response_deserializer=self.response.FromString)(
            payload, timeout=timeout
        )


DECLARE = Rpc("Declare", pb.DeclareRequest, pb.DeclareResponse)
WITHDRAW = Rpc("Withdraw", pb.WithdrawRequest, pb.WithdrawResponse)
REPORT_EXIT = Rpc("ReportExit", pb.ReportExitRequest, pb.ReportExitResponse)
ATTACH = Rpc("Attach", pb.AttachRequest, pb.AttachResponse)
REPORT = Rpc("Report", pb.ReportRequest, pb.ReportResponse, limit=MAX_REPORT)
RENEW = Rpc("Renew", pb.RenewRequest, pb.RenewResponse)
GET = Rpc("Get", pb.GetRequest, pb.GetResponse)
WATCH = Rpc("Watch", pb.WatchRequest, pb.WatchResponse, streams=True)
LIST_DECLARATIONS = Rpc(
    "ListDeclarations", pb.ListDeclarationsRequest, pb.ListDeclarationsResponse, streams=True
)


def target(address: str) -> str:
    """gRPC reads an address as a URI, in which `%`, `?` and `#` are not part of a path."""
    return quote(address, safe="/:")
