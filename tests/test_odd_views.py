"""Any engine may call itself SGLang, and report any fields or none."""

from dataclasses import replace

import pytest

from launchlink import Notice, NoticeCode, Phase, View
from launchlink.compare import check

STALE = View(name="sound", phase=Phase.READY, model="n", stale=True, fields={"x": 1})
ODD = View(name="odd", phase=Phase.READY, kind="sglang", model="m", fields={"pp_size": "two"})


@pytest.mark.parametrize(
    "odd",
    [
        [replace(ODD, fields={})],
        [replace(ODD, model="", kind="vllm", fields={"nnodes": "two"})],
        [replace(ODD, role="decode"), replace(ODD, name="peer", role="prefill")],
    ],
)
def test_an_odd_engine_is_a_finding_and_the_others_are_still_checked(odd):
    found = {finding.rule: finding.engines for finding in check([*odd, STALE])}
    assert found == {"unreadable": tuple(view.name for view in odd), "stale": ("sound",)}


def test_an_engine_whose_fields_were_too_large_is_not_taken_for_a_summary():
    view = replace(ODD, fields={}, notices=(Notice("left out", NoticeCode.TOO_LARGE),))
    assert [finding.rule for finding in check([view])] == ["unreadable"]
