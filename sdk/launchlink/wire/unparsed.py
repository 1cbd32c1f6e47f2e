"""The responses that hold a view, with the parts of its resolution left as bytes.

A whole view is some 3,000 small messages. Most readers want five of them, and a fleet repeats the
rest. On the wire a message and its bytes look alike, so these classes read what the service sends.
"""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

from launchlink.wire.v1 import declaration_pb2, service_pb2, view_pb2

_PACKAGE = "launchlink.unparsed"
_COPIED = (
    *(view_pb2.Resolution, view_pb2.View),
    *(service_pb2.GetResponse, service_pb2.GetPastResponse, service_pb2.WatchResponse),
)
_AS_BYTES = ("Field", "Entry", "Acceptance")


def _copies() -> list[Any]:
    imported = [module.DESCRIPTOR.name for module in (declaration_pb2, service_pb2, view_pb2)]
    file = FileDescriptorProto(
        name="launchlink/unparsed.proto", package=_PACKAGE, syntax="proto3", dependency=imported
    )
    for kind in _COPIED:
        kind.DESCRIPTOR.CopyToProto(file.message_type.add())
    names = [message.name for message in file.message_type]
    for message in file.message_type:
        for field in (f for part in (message, *message.nested_type) for f in part.field):
            held = field.type_name.removeprefix(f".{view_pb2.DESCRIPTOR.package}.")
            if held in _AS_BYTES:
                field.type = FieldDescriptorProto.TYPE_BYTES
                field.ClearField("type_name")
            elif held.partition(".")[0] in names:
                field.type_name = f".{_PACKAGE}.{held}"
    added = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return [message_factory.GetMessageClass(added.message_types_by_name[name]) for name in names]


Resolution, View, GetResponse, GetPastResponse, WatchResponse = _copies()
