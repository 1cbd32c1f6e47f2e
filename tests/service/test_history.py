"""The history, on both stores."""

import secrets

import pytest

from launchlink import (
    AccessDenied,
    Client,
    Credentials,
    DeclarationChange,
    NotFound,
    PastEngine,
    require,
)
from launchlink.service import Security
from launchlink.service.state import history
from launchlink.testing import ScriptedEngine
from tests.commands import as_json, launchlink
from tests.support import Served, until

TOKENS = {"admin": "launcher,engine *", "team": "reader prod/a"}


def as_caller(served, caller):
    return Client(served.address, credentials=Credentials(token=caller * 8))


@pytest.fixture(params=["sqlite", "etcd"])
def served(request, folder, monkeypatch):
    (folder / "tokens").write_text("".join(f"{c} {r} {c * 8}\n" for c, r in TOKENS.items()))
    monkeypatch.setenv("LAUNCHLINK_TOKEN", "admin" * 8)
    etcd = request.getfixturevalue("etcd_url") if request.param == "etcd" else None
    with Served(folder, etcd, security=Security(tokens=folder / "tokens"), lease=1) as service:
        yield service


def boot(client, name, size, **options):
    launch = client.declare(name, require(page_size=size), source="s")
    with ScriptedEngine({**launch.env, "LAUNCHLINK_TOKEN": "admin" * 8}, **options) as engine:
        engine.ready()
        return client.get(name)


def test_it_has_each_change_and_each_past_engine_after_a_restart(served, client):
    first = boot(client, "a", 16)
    served.stop()
    served.start()
    second = boot(client, "a", 32)
    client.withdraw("a", source="s")
    served.stop()
    served.start()
    made, ran, changed, ran_again, withdrawn = client.history("a")
    assert (made.caller, made.source, made.declaration.require) == ("admin", "s", {"page_size": 16})
    assert made.changed_at == made.declaration.declared_at == first.declarations[0].declared_at
    assert (changed.replaced, withdrawn.declaration) == (made.declaration, None)
    assert [ran.incarnation, ran_again.incarnation] == [first.incarnation, second.incarnation]
    for revision in (first.revision, ran.revision, changed.revision):
        past = client.get("a", revision=revision)
        assert (past.phase, dict(past.fields)) == ("stopped", dict(first.fields))
    for revision in (made.revision, withdrawn.revision + 100):
        with pytest.raises(NotFound, match="launchlink history"):
            client.get("a", revision=revision)
    (difference,) = as_json("diff", f"a@{ran.revision}", "a", status=1)
    assert (difference["a"]["value"], difference["b"]["value"]) == (16, 32)
    assert "s declared require page_size=32" in launchlink("history", "a").stdout

    launchlink("declare", "a", "--restore", str(made.revision))
    assert client.declarations() == [made.declaration]
    refused = launchlink("declare", "a", "--restore", str(withdrawn.revision), status=2)
    assert "launchlink withdraw a --source s" in refused.stderr


def test_it_obeys_a_tokens_names(served, client):
    client.declare("prod", source="s")
    views = {name: boot(client, name, 8) for name in ("prod/a", "prod/b", "prod/a", "prod/b")}
    with as_caller(served, "team") as team:
        assert [entry.name for entry in team.history()] == ["prod/a"] * 3
        with pytest.raises(AccessDenied):
            team.get("prod/b", revision=views["prod/b"].revision)
        with pytest.raises(AccessDenied):
            team.history("prod/b")
    assert [entry.name for entry in client.history("prod/b")] == ["prod", *["prod/b"] * 3]


def test_it_keeps_only_a_names_latest_incarnations_and_nothing_old(client, monkeypatch):
    def kinds():
        return [type(entry) for entry in client.history()]

    monkeypatch.setattr(history, "MAX_INCARNATIONS", 3)
    views = [boot(client, "a", 8) for _ in range(6)]
    until(lambda: kinds() == [DeclarationChange] + [PastEngine] * 4)
    with pytest.raises(NotFound):
        client.get("a", revision=views[1].revision)
    assert client.get("a", revision=views[2].revision).incarnation == views[2].incarnation
    monkeypatch.setattr(history, "MAX_AGE", 0)
    until(lambda: kinds() == [PastEngine])  # That one is still listed as an engine.


def test_a_listing_longer_than_a_page_has_each_change_once(client):
    for size in range(1, 451):
        client.declare("b", require(page_size=size), source="s")
    assert [entry.declaration.require["page_size"] for entry in client.history()] == [
        *range(1, 451)
    ]


def test_a_view_that_is_too_large_to_keep_says_so(client):
    first = boot(client, "a", 8, flags={f"f{n}": secrets.token_bytes(100_000) for n in range(5)})
    boot(client, "a", 8)
    past = client.get("a", revision=first.revision)
    assert (past.receipts, dict(past.fields)) == (first.receipts, {})
    assert "too large" in past.notices[0]
