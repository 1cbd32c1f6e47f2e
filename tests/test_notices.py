"""Programs go by a notice's code, and people by its text."""

import json
import pickle
from dataclasses import replace

import pytest

from launchlink import EventSource, KvDescription, Phase, View
from launchlink.compare import check, view_from_json
from launchlink.testing import ScriptedEngine

HEARD = KvDescription(16, 16, 8, "bfloat16", sources=(EventSource(0, "tcp://h:1"),))
VIEW = View(name="a", phase=Phase.READY, kv=HEARD, fields={"x": 1}, raw={"x": 1})


def saved(**changes):
    return view_from_json(json.loads(json.dumps(VIEW.to_json())) | changes)


@pytest.mark.parametrize(
    "text",
    [
        "Dynamo's relay of KV events may be missing: this version has no such hook",
        "the variable X is set, and its value will be announced later",
    ],
)
def test_a_notice_that_only_mentions_events_is_no_finding(text):
    assert check([saved(notices=[text], notice_codes=["plugin_trouble"])], block_size=16) == []
    assert check([replace(VIEW, notices=(text,))], block_size=16) == []


@pytest.mark.parametrize(
    "notices",
    [
        {"notices": ["in any words"], "notice_codes": ["no_kv_events"]},
        {"notices": ["prefix caching is off, so no block will be announced"]},  # As 0.2.0 saved it.
    ],
)
def test_a_notice_that_no_block_will_be_announced_is_a_finding(notices):
    (finding,) = check([saved(**notices)], block_size=16)
    assert (finding.rule, finding.message.endswith(notices["notices"][0])) == ("router", True)


def test_a_code_reaches_a_reader_and_a_saved_view(client):
    env = {"LAUNCHLINK_ENGINE": "a", "LAUNCHLINK_ADDRESS": client.address}
    with ScriptedEngine(env) as first, ScriptedEngine(env | {"LAUNCHLINK_MODE": "observe"}) as late:
        first.ready()
        late.ready()
        (view,) = (view for view in client.list() if view.name != "a")
    for copy in (view, view_from_json(view.to_json()), pickle.loads(pickle.dumps(view))):
        (notice,) = copy.notices
        assert (notice.code, notice.startswith("a was taken")) == ("name_taken", True)
