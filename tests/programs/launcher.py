"""A launcher's day, by the last release's documentation. Its arguments start the example engine."""

import asyncio
import os
import subprocess
import sys

from launchlink import (
    AsyncClient,
    Client,
    Conflict,
    EngineEnded,
    NotFound,
    Rejected,
    Snapshot,
    TooLate,
    prefer,
    require,
)

ENGINE = sys.argv[1:]


def refusal(kind, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except kind as error:
        return error
    raise AssertionError(f"{call.__name__} did not raise {kind.__name__}")


def changes_its_mind(client):
    more = require(max_total_tokens=8192)
    conflict = refusal(Conflict, client.declare, "prod", require(page_size=16), source="other")
    assert [clash.field for clash in conflict.clashes] == ["page_size"]
    assert list(refusal(TooLate, client.declare, "prod", more, source="t").engines) == ["prod"]
    typo = require(page_sise=16)
    rejected = refusal(Rejected, client.declare, "prod", typo, source="t", next_start=True)
    assert "page_size" in rejected.reasons["page_sise"]

    (effect,) = client.preview("prod", more, source="t").effects
    client.declare("prod", more, source="t", next_start=True)
    stale = next(view for view in client.watch("prod") if view.stale)
    assert [(p.field, p.now, p.next) for p in stale.pending] == [("max_total_tokens", 4096, 8192)]
    assert (effect.too_late, effect.pending) == (True, stale.pending)
    assert client.withdraw("prod", "t")
    client.ready("prod", current=True)


def declares_and_restarts(client):
    launch = client.declare("prod", Snapshot(), require(page_size=32), source="planner")
    with subprocess.Popen(ENGINE, env=os.environ | launch.env) as engine:
        try:
            view = launch.ready()
            assert (view["page_size"], view.kv.total_blocks) == (32, 128)
            assert [receipt.outcome for receipt in view.receipts] == ["applied", "applied"]
            assert view.explain("page_size").source == "planner"
            changes_its_mind(client)
        finally:
            engine.kill()
    launch.exited(engine.returncode)
    ended = client.get("prod")
    assert ended.phase == "failed"

    with client.start("prod", ENGINE, prefer(max_total_tokens=64), source="trainer") as started:
        view = started.ready()
        assert (view.kv.total_blocks, view.previous.phase) == (2, "failed")
        assert view.launch_declaration.source == "trainer"
    assert client.get("prod", revision=ended.revision)["page_size"] == 32
    kinds = [type(entry).__name__ for entry in client.history("prod")]
    assert kinds == [*["DeclarationChange"] * 3, *["PastEngine"] * 2]


async def meets_a_lost_requirement():
    async with AsyncClient() as client, client.start("bad", ENGINE, require(page_size=8)) as bad:
        try:
            await bad.ready()
        except EngineEnded as ended:
            return ended.reason


with Client() as client:
    refusal(NotFound, client.get, "prod")
    declares_and_restarts(client)
assert "paged_backend_needs_16" in asyncio.run(meets_a_lost_requirement())
