"""What is known of an engine, apart from its fields.

It is one record all the way. Each worker fills one, the ranks' are combined into one, and a view is
one too. Plans and views from a URL fill it in the same way, and `check` reads it. So a new fact is
a field here, a field of that name in `EngineState` in the proto, and a line in each adapter.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

from launchlink.model.frozen import dataclass
from launchlink.model.kv import Capacity, KvDescription, MetricsSource
from launchlink.model.notices import Notice, NoticeCode, code_of
from launchlink.model.places import Node, Server, Transfer

_Record = TypeVar("_Record", bound="Facts | Server")


@dataclass(frozen=True, kw_only=True)
class Facts:
    """A fact that is not known keeps its default."""

    model: str = ""
    """The name under which it serves its model. Engines with the same one belong together."""
    role: str = ""
    """One of "aggregated", "prefill" and "decode"."""
    node: Node | None = None
    """None until it has resolved."""
    kv: KvDescription | None = None
    """None until the engine's numbers are final, and after it has ended."""
    metrics: tuple[MetricsSource, ...] = ()
    capacity: Capacity | None = None
    server: Server | None = None
    """None until it is ready, and after it has ended."""
    transfer: Transfer | None = None
    """Only if it sends its KV cache to other engines, or receives theirs."""
    notices: tuple[Notice, ...] = ()

    @property
    def is_follower(self) -> bool:
        """Whether it is a node that takes no request itself."""
        return bool(self.node and self.node.rank)

    def noticed(self, code: NoticeCode) -> list[Notice]:
        """Its notices of this kind."""
        return [notice for notice in self.notices if code_of(notice) == code]


FactsIn = Callable[[Mapping[str, Any]], Facts]
"""What an engine's resolved fields tell, such as its model and its role."""

NAMES = tuple(field.name for field in fields(Facts))


def is_known(fact: object) -> bool:
    return fact not in (None, "", ())


def filled(record: _Record, fallback: Facts | Server) -> _Record:
    """The record, with whatever it does not know taken from the other."""
    gaps = (field.name for field in fields(fallback) if not is_known(getattr(record, field.name)))
    return replace(record, **{name: getattr(fallback, name) for name in gaps})


def named_in(fields: Mapping[str, Any]) -> Facts:
    """What the fields `served_model_name` and `weight_version` tell, in any engine."""
    model, version = (fields.get(key) for key in ("served_model_name", "weight_version"))
    model = model if isinstance(model, str) else ""
    server = Server(
        models=(model,) if model else (),
        weight_version=version if isinstance(version, str) else None,
    )
    return Facts(model=model, node=Node(), server=server)
