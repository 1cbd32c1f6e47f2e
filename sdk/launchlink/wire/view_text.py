"""Views as the text of their JSON.

Nearly all of that text is fields and history, and a fleet's engines differ in few of either. So
each field and entry is written once, and known again by the bytes in which it was sent.
"""

from __future__ import annotations

from operator import itemgetter

from launchlink.model.json_text import Margin, Written, inside, json_text, member
from launchlink.model.record_json import json_writer
from launchlink.model.resolution import Entry
from launchlink.model.values import to_json
from launchlink.model.view import View
from launchlink.wire.decode_cache import Memo
from launchlink.wire.v1 import view_pb2 as pb
from launchlink.wire.values import decode_value
from launchlink.wire.views import decode_entry, is_resolved, split


class ViewWriter:
    """For any number of views. Each text is that of `json.dumps(view.to_json())`."""

    def __init__(self, margin: Margin) -> None:
        self._margin, self._of_parts = margin, inside(inside(margin))
        self._fields = Memo(self._field, size=lambda sent: len(sent[0]) + len(sent[1]))
        self._entries = Memo(self._entry)

    def text(self, view: View) -> str:
        rest, resolution = split(view)
        document = rest.to_json()
        if resolution:
            names = sorted(fields := resolution.fields)
            sent = zip(names, map(fields.__getitem__, names), strict=True)
            rows = list(map(self._fields.__getitem__, sent))
            values, raw, homes, explicit = (list(map(itemgetter(n), rows)) for n in range(4))
            document |= {
                "fields": Written("{}", values if is_resolved(fields) else ()),
                "raw": Written("{}", raw),
                "explicit": Written("[]", list(filter(None, explicit))),
                "namespaces": Written("{}", homes),
                "history": Written("[]", [self._entries[data] for data in resolution.history]),
            }
        return json_text(document, self._margin)

    def _field(self, sent: tuple[str, bytes]) -> tuple[str, str, str, str]:
        """What it adds to `fields`, `raw`, `namespaces` and `explicit`."""
        key, field, margin = sent[0], pb.Field.FromString(sent[1]), self._of_parts
        return (
            member(key, to_json(decode_value(field.value)), margin),
            member(key, to_json(decode_value(field.raw)), margin),
            member(key, field.namespace, margin),
            json_text(key, margin) if field.explicit else "",
        )

    def _entry(self, data: bytes) -> str:
        return json_text(json_writer(Entry)(decode_entry(data)), self._of_parts)
