"""What an adapter says of its engine. The driver does all the rest of a boot."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from launchlink.model.facts import FactsIn, named_in
from launchlink.model.features import Feature
from launchlink.model.resolution import Respells
from launchlink.model.schema import FieldSpec
from launchlink.runtime.variables import Variables

Decision = tuple[str, Mapping[str, Any]]
"""A source, and the fields that it sets, as the engine's own objects."""


class Input(NamedTuple):
    """The engine's configuration before any of its rules has run."""

    schema: Mapping[str, FieldSpec]
    raw: Mapping[str, object]
    """The operator's value for each field of the schema."""
    explicit: Collection[str] = ()
    """The fields that the operator passed."""
    local: Sequence[Decision] = ()
    """What a launcher inside this process has declared."""
    respells: Respells | None = None
    variables: Variables | None = None
    features: Collection[type[Feature]] | None = None
    """Those that it has. If this is None, each is tried with `expand`, to tell launchers."""


class Resolved(NamedTuple):
    """What the engine's rules made of it."""

    values: Mapping[str, Any] = MappingProxyType({})
    """What the engine now holds."""
    decisions: Sequence[Decision] = ()
    """Each rule's changes in order, if the engine keeps a list of them."""
    stage: str = "engine"
    """The source of any change in `values` that no decision explains."""
    facts_in: FactsIn = named_in
    """What its fields tell, before any worker does. It is asked again whenever they change."""
    folded: Sequence[Decision] = ()
    """What takes effect in place of fields that the engine no longer reads. These come last."""


class Adapter(Protocol):
    """One boot of one engine. An error in a method stops it only if something is declared."""

    @property
    def kind(self) -> str: ...

    @property
    def version(self) -> str: ...

    def read_input(self) -> Input:
        """Called first, before any of the engine's rules has run."""

    def expand(
        self, feature: Feature, fields: Mapping[str, Any], apply: bool, folder: str
    ) -> Mapping[str, Any]:
        """The fields that a feature stands for, given the others. Raises Unsupported to reject it.

        Unless `apply`, it is only a question, and must change nothing. `folder` is private to
        the engine's user, for any socket that a feature needs.
        """

    def write(self, decisions: Sequence[Decision], folder: str) -> None:
        """Writes the declared values, if there are any, before the engine's rules run."""

    def read_resolved(self) -> Resolved:
        """Called once the engine's rules have run."""
