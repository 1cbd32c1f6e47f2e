import sys

import pytest

from launchlink.runtime import hooks

SOURCE = """
def function(): return "f"
class Thing:
    def method(self): return "m"
    @classmethod
    def of_class(cls): return cls.__name__
    @staticmethod
    def static(): return "s"
"""


@pytest.fixture
def package(folder, monkeypatch):
    (folder / "hooked").mkdir()
    (folder / "hooked" / "home.py").write_text(SOURCE)
    (folder / "hooked" / "user.py").write_text("from hooked.home import function as alias")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "hooked"]:
        del sys.modules[name]


@pytest.mark.parametrize("early", [True, False])
def test_each_kind_of_target_is_hooked_whenever_its_module_loads(package, early):
    if early:
        __import__("hooked.user")
    targets = ("function", "Thing.method", "Thing.of_class", "Thing.static")
    hooks.install({"hooked.home": dict.fromkeys(targets, lambda call, *a: f"<{call(*a)}>")})
    from hooked import home, user

    thing = type("Derived", (home.Thing,), {})()
    called = [user.alias(), thing.method(), thing.of_class(), thing.static()]
    assert called == ["<f>", "<m>", "<Derived>", "<s>"]
