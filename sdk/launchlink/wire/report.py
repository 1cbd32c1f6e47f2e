"""What an engine reports. It encodes its 600 fields once, and afterwards only what changed."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from launchlink.model.declarable import Declarable
from launchlink.model.notices import Notice, NoticeCode
from launchlink.model.resolution import Entry, Resolution
from launchlink.wire.declarable import encode_declarable
from launchlink.wire.packing import FAST, SMALL, pack
from launchlink.wire.state import encode_entry, notices_in, set_notices
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.v1 import view_pb2
from launchlink.wire.values import write_value

_SHORT = 40


def drop_fields(request: pb.SessionRequest, refusal: Exception) -> None:
    request.fields = request.changes = b""
    notice = Notice(f"the fields are left out: {refusal}", NoticeCode.TOO_LARGE)
    set_notices(request.state, notice, *notices_in(request.state))


def drop_long_text(request: pb.SessionRequest, refusal: Exception) -> None:
    state = request.state
    state.ClearField("launch_declaration")
    for receipt in state.receipts:
        receipt.reason = receipt.reason[:_SHORT]
        for value in (receipt.declared, receipt.effective, receipt.replaced):
            if value.ByteSize() > _SHORT:
                value.opaque_value = "too_large"
    kept = [Notice(notice[: 10 * _SHORT], notice.code) for notice in notices_in(state)[:10]]
    notice = Notice(f"long values and notices are left out: {refusal}", NoticeCode.TOO_LARGE)
    set_notices(state, notice, *kept)


class ResolutionEncoder:
    """For one boot. Messages that are joined are merged, so each part can be kept as its own."""

    def __init__(self, namespaces: Mapping[str, str], declarable: Declarable | None = None) -> None:
        self._declarable = declarable
        self._namespaces = namespaces
        self._packed: Resolution | None = None
        self._fields = b""
        # Holding an entry keeps its id from being given to another.
        self._entries: dict[int, tuple[Entry, bytes]] = {}

    def encode(self, resolution: Resolution) -> tuple[bytes, bytes]:
        """The `fields` and the `changes` of a SessionRequest."""
        if not self._packed or self._packed.complete != resolution.complete:
            self._packed = resolution
            variables = view_pb2.Resolution(environment=resolution.environment)
            parts = [
                self._encoded_fields(resolution, resolution.raw),
                variables.SerializeToString(deterministic=True),
                self._encoded_declarable,
            ]
            self._fields = pack(b"".join(parts), SMALL)
        then, now = self._packed.fields, resolution.fields
        changed = [key for key in resolution.raw if now[key] is not then[key]]
        self._entries = {id(e): self._entries.get(id(e)) or _entry(e) for e in resolution.entries}
        history = [self._entries[id(entry)][1] for entry in resolution.entries]
        changes = b"".join([self._encoded_fields(resolution, changed), *history])
        return self._fields, pack(changes, FAST)

    @cached_property
    def _encoded_declarable(self) -> bytes:
        message = encode_declarable(self._declarable) if self._declarable else None
        return view_pb2.Resolution(acceptance=message).SerializeToString(deterministic=True)

    def _encoded_fields(self, resolution: Resolution, keys: Iterable[str]) -> bytes:
        message = view_pb2.Resolution()
        fields = message.fields
        for key in keys:
            field = fields[key]
            field.namespace = self._namespaces[key]
            field.explicit = key in resolution.explicit
            write_value(field.raw, resolution.raw[key])
            if resolution.complete:
                write_value(field.value, resolution.fields[key])
        return message.SerializeToString(deterministic=True)


def _entry(entry: Entry) -> tuple[Entry, bytes]:
    return entry, view_pb2.Resolution(history=[encode_entry(entry)]).SerializeToString()
