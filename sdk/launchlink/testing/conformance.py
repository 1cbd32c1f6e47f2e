"""The rules that every engine must keep, as tests."""

from __future__ import annotations

import abc
import json
from collections.abc import Mapping
from typing import Any

from launchlink.client import Client
from launchlink.model.declarations import Fields, prefer, require
from launchlink.model.features import Feature, ForwardPassMetrics, GpuMemoryService, Snapshot
from launchlink.model.resolution import Resolution
from launchlink.model.values import Untyped, same
from launchlink.model.view import View
from launchlink.testing.embedded import embedded_service

_SECRET = "conformance-s3cret"


class Conformance(abc.ABC):
    """Subclass this as `TestSomething`, and pytest runs it. The engine must have a `page_size`."""

    guarded: Mapping[str, Any]
    """A field that needs LAUNCHLINK_ALLOW, and a value that it takes."""
    overruled: Mapping[str, Any]
    """A field, and a value of the right type that the engine's own rules change."""

    @abc.abstractmethod
    def resolve(self, env: Mapping[str, str], page_size: int | None, secret: str | None) -> bool:
        """Starts the engine with `env`, until it has resolved, and ends it. False if it stopped.

        Where they are not None, `page_size` and `secret` are the operator's flags.
        """

    def _boot(
        self,
        *wants: Feature | Fields,
        page_size: int | None = None,
        secret: str | None = None,
        allow: str = "",
    ) -> tuple[bool, View]:
        with embedded_service() as address, Client(address) as client:
            launch = client.declare("engine", *wants, source="suite")
            went_on = self.resolve({**launch.env, "LAUNCHLINK_ALLOW": allow}, page_size, secret)
            return went_on, client.get("engine")

    def _stops(self, *wants: Fields, outcome: str, saying: str) -> None:
        went_on, view = self._boot(*wants)
        assert not went_on, view.receipts
        assert [receipt.outcome for receipt in view.receipts] == [outcome], view.receipts
        assert view.phase == "failed" and saying in view.reason, view

    def test_a_requirement_applies_and_leaves_the_raw_input_alone(self) -> None:
        went_on, view = self._boot(require(page_size=Untyped("32")))
        assert went_on, view.reason
        assert (view["page_size"], view.raw["page_size"]) == (32, None)
        assert view.receipts[0].outcome == "applied", view.receipts

    def test_a_requirement_beats_the_operator_and_names_what_it_replaced(self) -> None:
        _, view = self._boot(require(page_size=32), page_size=96)
        assert (view["page_size"], view.receipts[0].replaced) == (32, 96), view.receipts

    def test_a_preference_yields_to_the_operator(self) -> None:
        went_on, view = self._boot(prefer(page_size=32), page_size=96)
        assert went_on, view.reason
        assert (view["page_size"], view.receipts[0].by) == (96, "operator"), view.receipts

    def test_a_rule_overrides_a_preference_and_stops_a_requirement(self) -> None:
        went_on, view = self._boot(prefer(**self.overruled))
        assert went_on and view.receipts[0].outcome == "overridden", view
        self._stops(require(**self.overruled), outcome="overridden", saying=view.receipts[0].by)

    def test_a_typo_stops_the_boot_even_if_only_preferred(self) -> None:
        self._stops(prefer(page_sise=32), outcome="rejected", saying="did you mean page_size")

    def test_a_value_that_does_not_fit_is_rejected(self) -> None:
        for value in (True, -4, "many"):
            self._stops(require(page_size=value), outcome="rejected", saying="page_size")

    def test_a_guarded_field_needs_the_operators_leave(self) -> None:
        self._stops(require(**self.guarded), outcome="rejected", saying="LAUNCHLINK_ALLOW")
        went_on, view = self._boot(require(**self.guarded), allow=",".join(self.guarded))
        assert went_on and view.receipts[0].outcome == "applied", view

    def test_each_feature_is_applied_or_rejected_with_a_reason(self) -> None:
        for feature in (Snapshot(), GpuMemoryService(), ForwardPassMetrics()):
            went_on, view = self._boot(feature)
            assert {receipt.feature for receipt in view.receipts} == {feature.kind}
            for receipt in view.receipts:
                assert receipt.outcome == "applied" if went_on else receipt.reason, receipt

    def test_a_secret_is_in_no_view(self) -> None:
        _, view = self._boot(secret=_SECRET)
        shown = json.dumps(view.to_json())
        assert "$redacted" in shown and _SECRET not in shown

    def test_the_fields_follow_from_the_raw_input_and_the_history(self) -> None:
        _, view = self._boot(prefer(page_size=32))
        derived = Resolution(view.raw, entries=tuple(view.history)).fields
        assert [key for key in view.raw if not same(derived[key], view[key])] == []
        assert view.kind and view.version and all(view.namespaces.values())
