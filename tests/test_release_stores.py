"""What each release stored or saved opens whole. Each writes its own, from its commit."""

import contextlib
import json
import subprocess

import pytest

from launchlink import Client, require
from launchlink.compare import view_from_json
from launchlink.service.stores import etcd as etcd_store
from launchlink.service.stores import sqlite as sqlite_store
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from tests.model.test_codecs import holds, saved
from tests.released import FIRST, LAST, PROGRAMS, TODAY
from tests.support import Served, call, process, service_process, until

pytestmark = pytest.mark.long


@pytest.fixture(params=["sqlite", "etcd"])
def store(request):
    return request.getfixturevalue("etcd_url") if request.param == "etcd" else None


@contextlib.contextmanager
def filled_by(release, folder, store, monkeypatch, dead):
    """That release's service, with so many dead engines. One other lives until the block ends."""
    release.check_installed()
    with service_process(folder, store=store, program=release.command) as service:
        monkeypatch.setenv("LAUNCHLINK_ADDRESS", service.address)
        program = [*release.python, PROGRAMS / "fleet.py", str(dead)]
        with process(program, stdin=subprocess.PIPE) as fleet:
            assert fleet.stdout.readline() == "filled\n", fleet.stderr.read()
            yield service


@contextlib.contextmanager
def upgraded(folder, store):
    """With so small a capacity that the store is over it, and with a write that drops a surplus."""
    with Served(folder, store, capacity=1) as served, Client(served.address) as client:
        until(lambda: client.get("prod/live").phase == "ready")
        for _ in range(2):  # The second waits for whatever followed the first.
            assert not client.withdraw("nothing", source="s")
        yield client


def check_whole(records, listed):
    """An epoch may end with an upgrade. All else that the release listed is still there."""
    assert len(records) == len(listed) > 0
    for record, then in zip(records, listed, strict=True):
        now = saved(record.to_json())
        assert [key for key in then if key != "epoch" and not holds(now[key], then[key])] == []


def check_saved_files(folder, client, views, declarations):
    check_whole(list(map(view_from_json, views)), views)
    (live,) = (view for view in views if view["name"] == "prod/live")
    (folder / "view.json").write_text(json.dumps(live))
    assert TODAY.as_json("diff", folder / "view.json", "prod/live") == []
    for declaration in declarations:
        client.withdraw(declaration["name"], declaration["source"])
    (folder / "declared.json").write_text(json.dumps(declarations))
    TODAY.as_json("declare", "--next-start", "-f", folder / "declared.json")
    untimed = [{k: v for k, v in each.items() if k != "declared_at"} for each in declarations]
    check_whole(client.declarations(), untimed)


def test_the_last_releases_store_and_files(folder, store, monkeypatch):
    with filled_by(LAST, folder, store, monkeypatch, dead=60) as service:
        views, history = LAST.as_json("list"), LAST.as_json("history")
        declarations = LAST.as_json("list", "--declarations")
        replaced = next(entry for entry in history if entry["name"] == "prod/dead-7")
        past = LAST.as_json("get", f"prod/dead-7@{replaced['revision']}")
        service.kill()
        service.wait()
        with upgraded(folder, store) as client:
            check_whole(client.list(), views)
            check_whole(client.declarations(), declarations)
            check_whole(client.history(), history)
            check_whole([client.get("prod/dead-7", revision=replaced["revision"])], [past])
            (notice,) = client.get("prod/noticed").notices
            assert notice.startswith("the fields are left out")
            assert [change.field for change in client.get("prod/live").pending] == ["page_size"]
            check_saved_files(folder, client, views, declarations)


def test_the_first_releases_even_if_the_first_try_is_cut_short(folder, store, monkeypatch):
    def cut_short(original, after):
        def step(*arguments):
            if len(steps) == after:
                raise Cut
            steps.append(None)
            return original(*arguments)

        steps = []
        return step

    class Cut(Exception):
        pass

    with filled_by(FIRST, folder, store, monkeypatch, dead=90) as service:
        views, declarations = FIRST.as_json("list"), FIRST.as_json("list", "--declarations")
        service.kill()
        service.wait()
        with monkeypatch.context() as patch, pytest.raises(Cut):
            patch.setattr(
                sqlite_store, "split_format_1", cut_short(sqlite_store.split_format_1, 50)
            )
            patch.setattr(etcd_store.keys, "encode", cut_short(etcd_store.keys.encode, 50))
            Served(folder, store).start()
        with upgraded(folder, store) as client:
            # The first release had only `stale`, so this one view changes.
            until(lambda: client.get("prod/live").pending)
            (live,) = (view for view in views if view["name"] == "prod/live")
            assert client.get("prod/live").revision > live.pop("revision")
            assert len(views) == 92
            check_whole(client.list(), views)
            check_whole(client.declarations(), declarations)
            # What it held enters the history when it is replaced.
            env = {"LAUNCHLINK_ENGINE": "prod/dead-7", "LAUNCHLINK_ADDRESS": client.address}
            ScriptedEngine(env).fail("again")
            client.withdraw("prod", source="planner")
            first, _, withdrawn = client.history("prod/dead-7")
            assert client.get(first.name, revision=first.revision).raw["number"] == 7
            assert withdrawn.replaced.prefer == {"page_size": 32}
            check_saved_files(folder, client, views, declarations)


def test_the_last_release_opens_todays_store(folder, store, monkeypatch):
    """So its replicas work beside today's during an upgrade, and the upgrade can be undone."""
    listings = ("list",), ("list", "--declarations"), ("history",)
    with filled_by(TODAY, folder, store, monkeypatch, dead=8) as service:
        before = [LAST.as_json(*words) for words in listings]
        service.kill()
        service.wait()
        with service_process(folder, store=store, program=LAST.command):
            until(lambda: LAST.as_json("get", "prod/live")["phase"] == "ready")
            after = [LAST.as_json(*words) for words in listings]
    for record in (*before[0], *after[0]):
        del record["epoch"]
    assert after == before


def test_a_declaration_does_not_swell_the_views_that_have_no_owner(folder, store):
    LAST.check_installed()
    with service_process(folder, store=store, program=LAST.command) as service:
        call(service.address, rpc.ATTACH, name="a", incarnation="one", observe=True)
    with Served(folder, store, lease=600) as served, Client(served.address) as client:
        call(served.address, rpc.RENEW, name="a", incarnation="one")
        client.declare("a", require(size="x" * 100_000), source="s")
        view = until(lambda: next((view for view in client.list() if view.stale), None))
        assert ([change.field for change in view.pending], view.declarations) == (["size"], ())
