"""The public surface is whole and documented."""

import importlib
import inspect
import re
import typing

import pytest

PACKAGES = ["", ".adapters", ".compare", ".engine", ".planning", ".service", ".streams", ".testing"]
EXPORTS = {
    name: getattr(package, name)
    for package in (importlib.import_module(f"launchlink{each}") for each in PACKAGES)
    for name in package.__all__
}


def calls_of(name, thing):
    if typing.get_origin(thing):  # An alias, which Python 3.10 takes for a class.
        return
    if inspect.isfunction(thing) or inspect.isclass(thing):
        yield name, thing
    for key, member in (
        inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else ()
    ):
        if not key.startswith(("_", "test_")) and member.__module__.startswith("launchlink"):
            yield f"{name}.{key}", member


CALLS = dict(call for item in EXPORTS.items() for call in calls_of(*item))


def test_every_public_call_has_a_docstring():
    # A dataclass without one gets its signature.
    docs = {name: inspect.getdoc(call) or f"{name}(" for name, call in CALLS.items()}
    assert [name for name, text in docs.items() if text.startswith(f"{name}(")] == []


NOT_MADE_BY_USERS = ("Config", "EngineProcess", "AsyncEngineProcess")


def test_every_class_of_ours_in_a_public_signature_is_exported():
    def classes_in(call):
        call = inspect.unwrap(call)
        parts = [call, call.__init__] if inspect.isclass(call) else [call]
        hints = (getattr(part, "__annotations__", {}).items() for part in parts)
        text = " ".join(str(hint) for each in hints for key, hint in each if key[0] != "_")
        scope = vars(inspect.getmodule(call))
        found = (scope.get(word) for word in re.findall(r"\w+", text))
        return {each for each in found if inspect.isclass(each) and "launchlink" in each.__module__}

    missing = {
        f"{kind.__name__} in {name}"
        for name, call in CALLS.items()
        for kind in classes_in(call)
        if kind.__name__ not in EXPORTS and name not in NOT_MADE_BY_USERS
    }
    assert sorted(missing) == []


@pytest.mark.parametrize("name", ["Client", "Launch", "EngineProcess"])
def test_both_clients_take_the_same_arguments(name):
    def surface(kind):
        members = inspect.getmembers(kind, inspect.isfunction)
        return {k: list(inspect.signature(f).parameters) for k, f in members if k[0] != "_"}

    assert surface(EXPORTS[name]) == surface(EXPORTS[f"Async{name}"])
