"""Reports, whose 600 fields travel as bytes.

An engine encodes each field once for as long as it stays the same. The service passes the bytes on
as they came, and parses them only to check the finished view.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from launchlink.model.resolution import Entry, Resolution
from launchlink.wire import rpc
from launchlink.wire.state import encode_entry
from launchlink.wire.v1 import view_pb2
from launchlink.wire.values import write_value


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

_UNRESOLVED = object()
_SHORT = 40


def drop_fields(request: Any, refusal: Exception) -> None:
    request.resolution = b""
    request.state.notices.insert(0, f"the fields are left out: {refusal}")


def drop_long_text(request: Any, refusal: Exception) -> None:
    state = request.state
    state.ClearField("launch_declaration")
    for receipt in state.receipts:
        receipt.reason = receipt.reason[:_SHORT]
        for value in (receipt.declared, receipt.effective, receipt.replaced):
            if value.ByteSize() > _SHORT:
                value.opaque_value = "too_large"
    kept = [notice[: 10 * _SHORT] for notice in state.notices[:10]]
    state.notices[:] = [f"long values and notices are left out: {refusal}", *kept]


class ResolutionEncoder:
    """For one boot. Messages that are joined are merged, so each part can be kept as its own."""

    def __init__(self, namespaces: Mapping[str, str]) -> None:
        self._namespaces = namespaces
        self._values: dict[str, object] = {}
        self._fields: dict[str, bytes] = {}
        # Holding an entry keeps its id from being given to another.
        self._entries: dict[int, tuple[Entry, bytes]] = {}

    def encode(self, resolution: Resolution) -> bytes:
        values = resolution.fields if resolution.complete else {}
        for key in resolution.raw:
            value = values.get(key, _UNRESOLVED)
            if key not in self._values or value is not self._values[key]:
                self._values[key], self._fields[key] = value, self._field(resolution, key)
        self._entries = {id(e): self._entries.get(id(e)) or _entry(e) for e in resolution.entries}
        history = [self._entries[id(entry)][1] for entry in resolution.entries]
        return b"".join([*self._fields.values(), *history])

    def _field(self, resolution: Resolution, key: str) -> bytes:
        message = view_pb2.Resolution()
        field = message.fields[key]
        field.namespace = self._namespaces[key]
        field.explicit = key in resolution.explicit
        write_value(field.raw, resolution.raw[key])
        if resolution.complete:
            write_value(field.value, resolution.fields[key])
        return message.SerializeToString()


def _entry(entry: Entry) -> tuple[Entry, bytes]:
    return entry, view_pb2.Resolution(history=[encode_entry(entry)]).SerializeToString()
