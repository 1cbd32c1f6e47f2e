"""The service's methods."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from launchlink.model.errors import InvalidInput
from launchlink.model.frozen import dataclass
from launchlink.wire.v1 import service_pb2 as pb

SERVICE = "launchlink.v1.LaunchlinkService"

_MAX_REQUEST = 256 << 10
MAX_REPORT = 1 << 20
# Under the 1.5 MiB that etcd takes by default, with room for the reason of an ending.
MAX_VIEW = 1_400_000

Request = TypeVar("Request", bound=Message)
Response = TypeVar("Response", bound=Message)


@dataclass(frozen=True)
class Rpc(Generic[Request, Response]):
    name: str
    request: type[Request]
    response: type[Response]
    streams: bool = False
    limit: int = _MAX_REQUEST

    @property
    def path(self) -> str:
        return f"/{SERVICE}/{self.name}"

    def check_size(self, size: int) -> None:
        if size > self.limit:
            raise InvalidInput(
                f"{self.name} takes at most {self.limit >> 10} KiB, not {size} bytes"
            )

    def start(
        self, channel: Any, request: Request, timeout: float | None, metadata: Any = ()
    ) -> Any:
        """Calls this method on a channel, blocking or of `grpc.aio`."""
        payload = request.SerializeToString()
        self.check_size(len(payload))
        method = channel.unary_stream if self.streams else channel.unary_unary
        return method(self.path, response_deserializer=self.response.FromString)(
            payload, timeout=timeout, metadata=metadata
        )


GET_REVISION = Rpc("GetRevision", pb.GetRevisionRequest, pb.GetRevisionResponse)
DECLARE = Rpc("Declare", pb.DeclareRequest, pb.DeclareResponse)
PREVIEW = Rpc("Preview", pb.PreviewRequest, pb.PreviewResponse, streams=True)
WITHDRAW = Rpc("Withdraw", pb.WithdrawRequest, pb.WithdrawResponse)
REPORT_EXIT = Rpc("ReportExit", pb.ReportExitRequest, pb.ReportExitResponse)
ATTACH = Rpc("Attach", pb.AttachRequest, pb.AttachResponse, limit=MAX_REPORT)
REPORT = Rpc("Report", pb.ReportRequest, pb.ReportResponse, limit=MAX_REPORT)
SESSION = Rpc("Session", pb.SessionRequest, pb.SessionResponse, streams=True, limit=MAX_REPORT)
RENEW = Rpc("Renew", pb.RenewRequest, pb.RenewResponse)
GET = Rpc("Get", pb.GetRequest, pb.GetResponse)
WATCH = Rpc("Watch", pb.WatchRequest, pb.WatchResponse, streams=True)
LIST_DECLARATIONS = Rpc(
    "ListDeclarations", pb.ListDeclarationsRequest, pb.ListDeclarationsResponse, streams=True
)
LIST_HISTORY = Rpc("ListHistory", pb.ListHistoryRequest, pb.ListHistoryResponse, streams=True)
GET_PAST = Rpc("GetPast", pb.GetPastRequest, pb.GetPastResponse)
