import inspect
import operator
import os
import pickle
import subprocess
import sys
import typing
from unittest import mock

import pytest

from launchlink import prefer
from launchlink.adapters import plug_in
from launchlink.runtime import hooks
from launchlink.runtime.hooks import Hook, Need

SOURCE = """
def function(): return "f"
def greet(whom: str = "all", *, word="hello"): return f"{word} {whom}"
counted = []
def count(item):
    if not item: raise KeyError
    counted.append(item)
    return len(counted)
class Thing:
    def method(self): return "m"
    async def pause(self, other: "Thing"): return "p"
    @classmethod
    def of_class(cls): return cls.__name__
    @staticmethod
    def static(): return "s"
class Heir(Thing): pass
def decorated(function):
    def inner(): return function()
    return inner
@decorated
def wrapped(): return "w"
"""


@pytest.fixture
def package(folder, monkeypatch):
    (folder / "hooked").mkdir()
    (folder / "hooked" / "home.py").write_text(SOURCE)
    imports = "from hooked.home import function as alias, wrapped as decorated"
    (folder / "hooked" / "user.py").write_text(imports)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "hooked"]:
        del sys.modules[name]


def install(call, *targets):
    troubles = []
    table = [Hook(f"hooked.{target}", call, Need.DESCRIBES, "a fact") for target in targets]
    hooks.install(table, lambda _, text, missing: troubles.append((text, missing)))
    return troubles


@pytest.mark.parametrize("early", [True, False])
def test_each_kind_of_target_is_hooked_whenever_its_module_loads(package, early):
    if early:
        __import__("hooked.user")
    targets = ("function", "wrapped", "Thing.method", "Thing.of_class", "Thing.static")
    troubles = install(lambda call, *a: f"<{call(*a)}>", *(f"home:{target}" for target in targets))
    from hooked import home, user

    thing = type("Derived", (home.Thing,), {})()
    called = [user.alias(), user.decorated(), thing.method(), thing.of_class(), thing.static()]
    assert (called, troubles) == (["<f>", "<w>", "<m>", "<Derived>", "<s>"], [])


def test_a_function_is_hooked_for_whoever_holds_it_and_keeps_its_defaults(package):
    from hooked.home import greet

    signature = inspect.signature(greet)
    for mark in "!?":
        install(lambda call, *a, mark=mark, **k: call(*a, **k) + mark, "home:greet")
    assert [greet(), greet("you", word="bye")] == ["hello all!?", "bye you!?"]
    assert inspect.signature(greet) == signature


async def test_a_hooked_method_looks_the_same_to_whoever_inspects_it(package):
    calls = []
    install(lambda call, *a: calls.append(a) or call(*a), "home:Thing.pause")
    from hooked.home import Thing

    assert inspect.iscoroutinefunction(Thing().pause)
    assert typing.get_type_hints(Thing.pause, Thing.pause.__globals__) == {"other": Thing}
    assert (await Thing().pause(None), len(calls)) == ("p", 1)


@pytest.mark.parametrize("name", ["function", "wrapped", "Heir.method", "Heir.static"])
def test_a_hook_is_pickled_by_the_name_of_its_target(package, name):
    install(lambda call, *a: call(*a), f"home:{name}")
    from hooked import home

    hooked = operator.attrgetter(name)(home)
    assert (hooked.__module__, hooked.__qualname__) == ("hooked.home", name)
    assert pickle.loads(pickle.dumps(hooked)) is hooked


@pytest.mark.parametrize("target", ["home:absent", "home:Absent.method", "absent:function"])
def test_a_missing_target_is_told_and_spoils_no_other(package, target):
    troubles = install(lambda call: f"<{call()}>", target, "home:function")
    from hooked import home

    assert home.function() == "<f>"
    assert troubles == [(f"a fact may be missing: this version has no hooked.{target}", True)]


@pytest.mark.parametrize(
    "call",
    [
        lambda original, item: 1 / 0,
        lambda original, item: original(item) / 0,
        lambda original: None,
    ],
    ids=["before", "after", "signature"],
)
def test_whenever_a_hook_fails_its_original_runs_once(package, call):
    troubles = install(call, "home:count")
    from hooked import home

    assert (home.count("a"), home.counted) == (1, ["a"])
    assert [missing for _, missing in troubles] == [False]


@pytest.mark.parametrize("masks", [False, True])
def test_the_engines_own_error_gets_through(package, masks):
    def call(original, item):
        try:
            return original(item)
        finally:
            assert not masks

    troubles = install(call, "home:count")
    from hooked import home

    with pytest.raises(KeyError):
        home.count(None)
    assert len(troubles) == masks


@pytest.mark.parametrize(
    ("version", "loads"),
    [
        ("0.5.19", False),
        ("0.5.19.post9", False),
        ("0.5.20", True),
        ("0.5.20rc1", True),
        ("1.0", True),
        ("0.0.0.dev1", True),
    ],
)
def test_only_an_older_release_is_too_old(package, folder, monkeypatch, caplog, version, loads):
    (folder / "hooked" / "plugin.py").write_text("def install(): pass")
    monkeypatch.setattr("launchlink.adapters._installed", set())
    with mock.patch.dict(os.environ, LAUNCHLINK_ENGINE="a", LAUNCHLINK_MODE="observe"):
        plug_in("hooked", "engine", version, "0.5.20")
    assert ("hooked.plugin" in sys.modules, len(caplog.messages)) == (loads, not loads)


def test_a_release_that_is_too_old_stops_only_if_something_is_declared(client):
    code = (
        "from launchlink.adapters import plug_in; plug_in('none', 'engine', '1', '2'); print('on')"
    )
    env = {**os.environ, "LAUNCHLINK_ENGINE": "a"}
    for wants, status, printed in [((), 0, "on\n"), ([prefer(x=1)], 1, "")]:
        client.declare("a", *wants, source="s")
        ran = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
        (line,) = ran.stderr.splitlines()
        assert (ran.returncode, ran.stdout) == (status, printed) and "engine 1 is too old" in line
        assert "too old" in str([client.get("a").reason, client.get("a").notices])
