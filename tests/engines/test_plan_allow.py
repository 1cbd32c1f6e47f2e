"""A plan asks for the operator's consent just as a boot does."""

import os
from unittest import mock

import pytest

from launchlink import Declaration, Snapshot, require
from launchlink.planning import Job, plan_all
from tests.engines import harness
from tests.engines.planning import Wired

LOADER, SNAPSHOT = (
    Declaration.of("plan", "s", [want]) for want in (require(load_format="dummy"), Snapshot())
)


def allowing(words):
    return {"environment": {"LAUNCHLINK_ALLOW": words}}


CASES = {
    "field": (False, {"standing": [LOADER]}),
    "allowed-field": (True, {"standing": [LOADER], **allowing("load-format")}),
    "feature": (False, {"standing": [SNAPSHOT]}),
    "allowed-feature": (True, {"standing": [SNAPSHOT], **allowing("enable_sleep_mode")}),
    "own-feature": (True, {"declaration": SNAPSHOT}),
}


@pytest.fixture(scope="module")
def plans(models, tmp_path_factory):
    command = ["vllm", "serve", models["llama-small"]]
    jobs = [Job(command, name, "h100", **options) for name, (_, options) in CASES.items()]
    wired = Wired("vllm", harness.VLLM_VERSIONS[-1], tmp_path_factory.mktemp("plans"))
    with mock.patch.dict(os.environ, wired.env):
        return {job.name: view for job, view in plan_all(jobs, python=wired.python)}


@pytest.mark.parametrize("name", CASES)
def test_a_plan_takes_what_its_operator_allows_or_declares(plans, name):
    (receipt,), (allowed, _) = plans[name].receipts, CASES[name]
    assert receipt.outcome == ("applied" if allowed else "rejected")
    assert plans[name].phase == ("resolved" if allowed else "failed"), plans[name].reason
    assert ("LAUNCHLINK_ALLOW" in receipt.reason) != allowed
