"""One caller against the rest, on both stores. The service's capacity is 8 MiB, so that a caller
may keep 3 MiB of engines and 0.5 MiB of declarations.
"""

import contextlib
import dataclasses
import itertools
import logging
import os
import random
import re
import secrets

import pytest

from launchlink import Client, Credentials, NotFound, OverQuota, PastEngine, prefer, require
from launchlink.service import Security
from launchlink.service.state.shares import Account
from launchlink.service.state.turns import Turns
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from tests.commands import launchlink
from tests.support import Served, call, health, until

ENGINES, DECLARATIONS = 3 << 20, 512 << 10
CALLERS = ("greedy", "modest", "other")


class Team(Client):
    def __init__(self, address, caller):
        self.token = caller and caller * 8
        super().__init__(address, credentials=Credentials(token=self.token))

    def boot(self, name, phase="FAILED", size=0, **attach):
        """With about `size` bytes that do not compress."""
        engine = {"name": name, "incarnation": secrets.token_hex(4)}
        call(self.address, rpc.ATTACH, self.token, **engine, **attach)
        self.report(engine, phase, size)
        return engine

    def report(self, engine, phase, size=0, sequence=1):
        state = {"phase": f"PHASE_{phase}", "kind": "some"}
        request = rpc.REPORT.request(sequence=sequence, state=state, **engine)
        request.resolution.fields["x"].raw.bytes_value = os.urandom(size)
        call(self.address, rpc.REPORT, self.token, request)

    def engine(self, name, **options):
        env = {"ADDRESS": self.address, "ENGINE": name, "TOKEN": self.token}
        env |= {"MODE": options.pop("mode", "enforce")}
        return ScriptedEngine({f"LAUNCHLINK_{k}": v for k, v in env.items() if v}, **options)

    def kept(self, name):
        views = [dataclasses.replace(view, epoch="") for view in self.list(name)]
        return views, self.declarations(name), self.history(name)


@pytest.fixture(params=["sqlite", "etcd"])
def store(request):
    return request.getfixturevalue("etcd_url") if request.param == "etcd" else None


@pytest.fixture
def served(folder, store):
    """Every token covers every name, so only who made a record can tell whose it is."""
    (folder / "tokens").write_text("".join(f"{c} launcher,engine * {c * 8}\n" for c in CALLERS))
    security = Security(tokens=folder / "tokens")
    with Served(folder, store, security=security, capacity=8, lease=600) as service:
        yield service


@pytest.fixture
def greedy(served):
    with Team(served.address, "greedy") as team:
        yield team


@pytest.fixture
def modest(served):
    with Team(served.address, "modest") as team, unharmed(team):
        yield team


@contextlib.contextmanager
def unharmed(team):
    """It has one record of each kind, all older than the greedy caller's."""
    for size in (8, 16):
        team.declare("team/old", require(page_size=size), source="s")
        with team.engine("team/old/0") as engine:
            engine.fail("no memory")
    before = team.kept("team/old")
    assert list(map(len, before)) == [1, 1, 4]
    yield
    assert team.kept("team/old") == before
    team.declare("team/new", require(page_size=8), source="s")
    with team.engine("team/new/0", flags={"large": secrets.token_hex(50_000)}) as engine:
        engine.ready()
        assert len(team.get("team/new/0")["large"]) == 100_000


def fill(write):
    """How many times it could write before it was refused."""
    for count in range(10_000):
        try:
            write(count)
        except OverQuota as error:
            assert re.match("greedy keeps .* would pass its share .*--capacity", str(error))
            return count
    raise AssertionError("it was never refused")


def test_large_ended_engines_push_out_only_their_makers_oldest(greedy, modest):
    for number in range(20):
        greedy.boot(f"made-up-{number:02}", size=1_000_000)
    latest = [f"made-up-{number}" for number in (17, 18, 19)]
    until(lambda: [v.name for v in greedy.list(summary=True) if "made" in v.name] == latest)


def test_live_engines_past_the_share_are_refused_until_one_ends(served, greedy, modest):
    engines = []
    assert fill(lambda n: engines.append(greedy.boot(f"{n}/e", "READY", 1_000_000))) == 3
    served.stop()
    served.start()
    with pytest.raises(OverQuota, match=r"keeps 2\.8\d MiB of live engines, .* share of 3\.00 MiB"):
        greedy.boot("again", "READY", 1_000_000)
    greedy.report(engines[0], "STANDBY", 1_000_000, sequence=2)  # It does not grow.
    greedy.report(engines[1], "STOPPED", 1_000_000, sequence=2)
    greedy.boot("at-last", "READY", 1_000_000)


@pytest.mark.long
def test_empty_names_count_too(served, greedy, modest):
    def attach(number):
        call(served.address, rpc.ATTACH, greedy.token, name=f"{number}/e", incarnation="one")

    assert fill(attach) == ENGINES // (16 << 10)
    with pytest.raises(OverQuota):
        greedy.engine("one-more").resolve()


def test_an_engine_whose_fields_have_no_room_reports_without_them(greedy):
    for number in range(3):
        greedy.boot(f"{number}/e", "READY", 1_000_000)
    with greedy.engine("a", flags={f"f{n}": secrets.token_hex(50_000) for n in range(4)}) as engine:
        engine.ready()
        view = greedy.get("a")
    assert (view.phase, view.kv.page_size, dict(view.fields)) == ("ready", 1, {})
    assert "would pass its share of 3.00 MiB" in view.notices[0]


def test_a_declaration_that_is_rewritten_keeps_only_its_latest_history(greedy, modest, monkeypatch):
    for number in range(30):
        greedy.declare("a", require(x=number, y=os.urandom(20_000).hex()), source="s")
    until(lambda: len(greedy.history("a")) * 80_000 < DECLARATIONS)
    kept = greedy.history("a")
    assert [entry.declaration.require["x"] for entry in kept] == [*range(30 - len(kept), 30)]
    monkeypatch.setenv("LAUNCHLINK_TOKEN", greedy.token)
    restore = "--restore", str(kept[0].replaced_revision), "--address", greedy.address
    launchlink("declare", "a", *restore)
    assert greedy.declarations("a")[0].require["x"] == 29 - len(kept)


@pytest.mark.parametrize(
    ("value", "most"), [("x" * 50_000, 5), ([[]] * 2000, 4)], ids=["text", "small values"]
)
def test_declarations_past_the_share_are_refused_until_one_is_withdrawn(
    greedy, modest, value, most
):
    def declare(number):
        greedy.declare(f"n{number}", prefer(x=value), source="s")

    count = fill(declare)
    assert 0 < count <= most
    with pytest.raises(OverQuota):
        greedy.preview(f"n{count}", prefer(x=value), source="s")
    assert greedy.withdraw("n0", source="s")
    declare(count)


@pytest.mark.long
@pytest.mark.parametrize("names", ["team/loop", "team/pod-{}"])
def test_a_crash_loop_drops_only_its_own_past(served, greedy, modest, names):
    engines = [greedy.boot(names.format(number)) for number in range(250)]
    served.stop()
    served.start()
    engines += [greedy.boot(names.format(number)) for number in range(250, 260)]

    def kept():
        past = (entry for entry in greedy.history("team") if "old" not in entry.name)
        return [entry.incarnation for entry in past if isinstance(entry, PastEngine)]

    until(lambda: kept() == [engine["incarnation"] for engine in engines[-192:]])


@pytest.mark.parametrize("names", ["loop/{}", "loop-{}"])
def test_without_tokens_the_first_segment_tells_teams_apart(folder, store, names):
    with (
        Served(folder, store, capacity=8) as served,
        Team(served.address, None) as anyone,
        unharmed(anyone),
    ):
        for number in range(12):
            anyone.boot(names.format(number), size=1_000_000)
        until(lambda: sum("loop" in view.name for view in anyone.list(summary=True)) == 3)


def test_the_log_tells_who_fills_the_store_and_a_small_owner_is_not_blamed(folder, caplog):
    caplog.set_level(logging.INFO, "launchlink.service")
    detached = {"phase": "PHASE_STANDBY", "detached": True, "notices": ["n" * 1_040_000]}
    with Served(folder, capacity=8, lease=0.5) as served, Team(served.address, None) as anyone:
        for name in (f"{team}/{n}" for team in ("red", "blue") for n in range(3)):
            anyone.boot(f"{name}/ended", size=1_000_000)
            call(served.address, rpc.ATTACH, name=name, incarnation="one")
            call(
                served.address, rpc.REPORT, name=name, incarnation="one", sequence=1, state=detached
            )
        with pytest.raises(OverQuota, match=r"under green keeps .* all owners together"):
            anyone.boot("green/0", "READY", 1_000_000)
        until(lambda: 'half-full account="engines" owner="the names under blue"' in caplog.text)
    assert 'owner="the names under red" records=1 name="red/0/ended"' in caplog.text
    assert 'code="RESOURCE_EXHAUSTED" name="green/0"' in caplog.text


def test_a_dropped_incarnation_is_not_answered_with_an_earlier_one(greedy, modest):
    modest.boot("shared")
    first = modest.get("shared")
    greedy.boot("shared")
    second = greedy.get("shared")
    for number in range(4):
        greedy.boot(f"{number}/e", size=1_000_000)
    until(lambda: not greedy.list("shared"))
    assert modest.get("shared", revision=first.revision).incarnation == first.incarnation
    with pytest.raises(NotFound):
        modest.get("shared", revision=second.revision)


@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_a_view_with_no_room_for_what_is_declared_above_it_is_only_stale(served, modest, mode):
    engine = {"name": "a/0", "incarnation": "one"}
    call(served.address, rpc.ATTACH, modest.token, **engine, observe=mode == "observe")
    state = {"phase": "PHASE_READY", "mode": mode, "notices": [secrets.token_hex(520_000)]}
    call(served.address, rpc.REPORT, modest.token, **engine, sequence=1, state=state)
    for number, caller in enumerate(CALLERS):
        with Team(served.address, caller) as team:
            wants = require(**{f"x{number}": "x" * 110_000})
            team.declare("a", wants, source=caller, next_start=True, force=True)
    for _ in range(2):
        view = until(lambda: next((v for v in modest.list("a") if len(v.pending) == 3), None))
        assert view.stale and [change.source for change in view.pending] == list(CALLERS)
        assert [health(address) for address in served.replicas] == ["SERVING"] * len(
            served.replicas
        )
        served.stop()
        served.start()
        call(served.address, rpc.RENEW, modest.token, **engine)
    modest.exited(view, 1)
    successor = {
        "name": "a/0",
        "incarnation": "two",
    }  # It shares a commit with the history's entry.
    call(served.address, rpc.ATTACH, modest.token, **successor)
    assert "too large" in modest.get("a/0", revision=view.revision).notices[0]


@pytest.mark.parametrize("owners", [1, 2, 3, 10, 100])
def test_no_number_of_owners_overfills_an_account_and_a_few_harm_no_small_one(owners):
    account, held, clock = Account("a", "things", 1000, 2200, least=10), {}, itertools.count()

    def write(owner, key, size, needed):
        if needed:
            account.check(key, owner, size)
        account.put(key, owner, size, None if needed else next(clock))
        held[key] = owner, max(size, 10), needed
        while dropped := list(account.surplus()):
            for _, key in dropped:
                assert not held.pop(key)[2]
                account.remove(key)

    write("small", "kept", 10, needed=False)
    chance = random.Random(owners)
    for _ in range(2000):
        owner, key, size = (chance.randrange(most) for most in (owners, 60, 400))
        with contextlib.suppress(OverQuota):
            write(str(owner), key, size, needed=chance.random() < 0.5)
        assert account.usage().used == sum(size for _, size, _ in held.values()) <= 2200
        assert account.usage().largest <= 1000
    assert "kept" in held or owners > 3


def test_a_write_waits_for_one_of_each_other_owner_and_not_for_their_backlog():
    turns = Turns()
    for owner, item in [*(("greedy", n) for n in range(100)), ("modest", "a"), ("modest", "b")]:
        turns.add(owner, item)
    assert [turns.pop() for _ in range(5)] == [0, "a", 1, "b", 2]
    turns.put_back("modest", "b")
    assert [turns.pop(), turns.pop()] == ["b", 3]
