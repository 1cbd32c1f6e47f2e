"""Secrets that 0.1.0 let into declarations, in stores that the past releases really wrote."""

import contextlib
import json
import re
import subprocess
import zlib

import grpc
import pytest

from launchlink import Client, DeclarationChange, PastEngine, Redacted
from tests.etcd import Etcd
from tests.released import FIRST, LAST, TODAY
from tests.support import PATIENCE, Served, process, service_process, until

DATABASE, HIDDEN = "me:S3CRET_1@tcp(h)/db", "me:<redacted>@tcp(h)/db"
HEADERS = {"X-Tenant": "a"}  # A view hides any header, but this one is no secret.

# One engine fails for a reason that quotes the secret. The other runs until its input closes.
DECLARE_AND_BOOT = f"""if True:
    import contextlib, sys
    from launchlink import BootRefused, Client, prefer, require
    from launchlink.testing import ScriptedEngine
    with Client(sys.argv[1]) as client:
        wants = require(database={DATABASE!r}, page_size=8), prefer(api_key_2="S3CRET_2")
        env = client.declare("prod", *wants, prefer(headers={HEADERS!r}), source="s").env
    def engine(name):
        fields = dict(database="", api_key_2="", headers=dict(), copy="")
        return ScriptedEngine(env | dict(LAUNCHLINK_ENGINE=name), defaults=fields)
    with contextlib.suppress(BootRefused):
        engine("prod/1").resolve(database="none")
    with engine("prod/0") as booting:
        booting.resolve(copy="/keys/S3CRET_2/a")
        booting.ready()
        sys.stdin.read()
"""
WITHDRAW_AND_REPLACE = """if True:
    import sys
    from launchlink import Client
    from launchlink.testing import ScriptedEngine
    with Client(sys.argv[1]) as client:
        client.withdraw("prod", source="s")
    for name in sys.argv[2:]:
        with ScriptedEngine(dict(LAUNCHLINK_ADDRESS=sys.argv[1], LAUNCHLINK_ENGINE=name)) as engine:
            engine.ready()
"""


@pytest.fixture(params=["sqlite", "etcd"])
def etcd(request, folder):
    with Etcd(folder) if request.param == "etcd" else contextlib.nullcontext() as cluster:
        yield cluster


def run_with(release, folder, etcd, program, *arguments):
    release.check_installed()
    with service_process(folder, store=etcd and etcd.url, program=release.command) as service:
        words = [*release.python, "-c", program, service.address, *arguments]
        subprocess.run(words, input=b"", check=True, timeout=PATIENCE)
        return release.as_json("list", "--address", service.address)


def stored(folder, etcd):
    """All that the store can give, with what is gzipped unpacked. For etcd, each revision."""
    if etcd:
        values = []
        for revision in range(etcd.revision(), 0, -1):
            try:
                found = etcd.call("KV", "Range", key=b"/", range_end=b"0", revision=revision)
            except grpc.RpcError as error:
                assert "compacted" in error.details()
                break
            values += [each.value for each in found.kvs]
        content = b"".join(set(values))
    else:  # Through another process: closing the file in this one would drop SQLite's locks.
        content = subprocess.check_output(["cat", *folder.glob("store.db*")])
    for start in re.finditer(b"\x1f\x8b\x08", content):
        with contextlib.suppress(zlib.error):
            content += zlib.decompressobj(wbits=31).decompress(content[start.start() :])
    return content


def told(client):
    """The history, and each view that it names; and all that as text."""
    entries = client.history()
    pasts = [entry for entry in entries if isinstance(entry, PastEngine)]
    views = [client.get(past.name, revision=past.revision) for past in pasts]
    return entries, views, json.dumps([each.to_json() for each in (*entries, *views)])


def check_all_but_the_secrets_is_kept(client, before):
    entries, views, everything = told(client)
    assert "S3CRET" not in everything
    (withdrawal,) = (entry for entry in entries if isinstance(entry, DeclarationChange))
    assert withdrawal.replaced.require == {"database": HIDDEN, "page_size": 8}
    assert withdrawal.replaced.prefer == {"api_key_2": Redacted(), "headers": HEADERS}
    old = {view.incarnation: view for view in views}
    booted, refused = (old[view["incarnation"]] for view in before)
    assert [booted.revision, refused.revision] == [view["revision"] for view in before]
    assert booted.declarations == refused.declarations == (withdrawal.replaced,)
    assert dict(booted.fields) == before[0]["fields"] | {
        "database": HIDDEN,
        "api_key_2": Redacted(),
        "copy": "/keys/<redacted>/a",
    }
    assert refused.reason == before[1]["reason"].replace(DATABASE, HIDDEN) != before[1]["reason"]


def test_a_secret_that_is_withdrawn_leaves_the_history_and_the_store(folder, etcd):
    before = run_with(FIRST, folder, etcd, DECLARE_AND_BOOT)
    with Served(folder, etcd and etcd.url) as served, Client(served.address) as client:
        assert client.declarations()[0].require["database"] == DATABASE
        assert b"S3CRET" in stored(folder, etcd)
        client.withdraw("prod", source="s")
        check_all_but_the_secrets_is_kept(client, before)
        assert HIDDEN in json.dumps(TODAY.as_json("history", "--address", served.address))
    assert b"S3CRET" not in stored(folder, etcd)
    with Served(folder, etcd and etcd.url) as served, Client(served.address) as client:
        check_all_but_the_secrets_is_kept(client, before)


def test_a_secret_that_the_last_release_copied_into_its_history_leaves_it(folder, etcd):
    before = run_with(FIRST, folder, etcd, DECLARE_AND_BOOT)
    run_with(LAST, folder, etcd, WITHDRAW_AND_REPLACE, "prod/0", "prod/1")
    assert b"S3CRET" in stored(folder, etcd)
    with Served(folder, etcd and etcd.url) as served, Client(served.address) as client:
        check_all_but_the_secrets_is_kept(client, before)
        until(lambda: b"S3CRET" not in stored(folder, etcd))
        check_all_but_the_secrets_is_kept(client, before)


def test_a_full_store_shows_no_secret_in_its_history(folder):
    with Etcd(folder) as etcd:
        before = run_with(FIRST, folder, etcd, DECLARE_AND_BOOT)
        run_with(LAST, folder, etcd, WITHDRAW_AND_REPLACE, "prod/1")
        etcd.set_full(True)
        with Served(folder, etcd.url) as served, Client(served.address) as client:
            check_all_but_the_secrets_is_kept(client, before)
        assert b"S3CRET" in stored(folder, etcd)


def test_a_live_engine_keeps_what_it_took_until_it_ends(folder):
    FIRST.check_installed()
    with contextlib.ExitStack() as stack:
        old = stack.enter_context(service_process(folder, program=FIRST.command))
        words = [*FIRST.python, "-c", DECLARE_AND_BOOT, old.address]
        engine = stack.enter_context(process(words, stdin=subprocess.PIPE))
        FIRST.as_json("wait", "--address", old.address, "prod/0")
        old.kill()
        old.wait()
        client = stack.enter_context(Client(stack.enter_context(Served(folder)).address))
        client.withdraw("prod", source="s")
        view = until(
            lambda: (view := client.get("prod/0")).stale and view.phase == "ready" and view
        )
        assert view.declarations[0].require["database"] == DATABASE
        engine.communicate(timeout=PATIENCE)
        until(lambda: b"S3CRET" not in stored(folder, None))
        assert client.get("prod/0")["database"] == HIDDEN
