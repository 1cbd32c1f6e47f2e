"""The Report call, for engines that hold no session."""

import dataclasses
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from launchlink.wire import rpc
from launchlink.wire.packing import FAST, pack
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.v1 import view_pb2


def _request_type() -> Any:
    """ReportRequest, with `resolution` as bytes. On the wire they are the same."""
    file = descriptor_pb2.FileDescriptorProto(
        name="launchlink/wire/report.proto",
        package="launchlink.wire",
        syntax="proto3",
        dependency=[view_pb2.DESCRIPTOR.name],
    )
    original: Any = rpc.REPORT.request.DESCRIPTOR
    original.CopyToProto(message := file.message_type.add())
    (field,) = (field for field in message.field if field.name == "resolution")
    field.type = field.TYPE_BYTES
    field.ClearField("type_name")
    added = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(added.message_types_by_name[message.name])


REPORT: rpc.Rpc[Any, Any] = dataclasses.replace(rpc.REPORT, request=_request_type())


def as_in_a_session(request: Any) -> pb.SessionRequest:
    fields = pack(request.resolution, FAST)
    return pb.SessionRequest(sequence=request.sequence, state=request.state, fields=fields)
