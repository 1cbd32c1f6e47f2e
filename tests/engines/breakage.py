"""Breaks one thing for the plugin, inside an engine's process. The engine keeps all it has."""

import enum
import functools
import importlib
import inspect
import sys
from unittest import mock

import torch

_READERS = {"sglang": "scheduler", "vllm": "core"}
_ADAPTERS = {"sglang": "SglangAdapter", "vllm": "VllmAdapter"}
_PLAIN = (type(None), int, float, str, bytes, list, tuple, dict, enum.Enum, torch.dtype)


def plugin_of(kind):
    return _module(kind, "plugin")


def arrange(kind, how, what):
    """Before the plugin loads."""
    {"traced": _trace, "missing": _remove, "raises": _fail, "hidden": _hide, "unread": _unread}[
        how
    ](kind, what)


def _trace(kind, path):
    """Breaks nothing. It writes down each hook that is called, and each attribute that is read."""

    def note(how, what):
        with open(path, "a") as trace:
            print(how, what, file=trace)

    def noting(hook):
        def call(*args, **kwargs):
            note("called", hook.target)
            return hook.call(*args, **kwargs)

        return call

    def describe(original, worker, *rest):
        original(_Spy(worker, "", functools.partial(note, "read")), *rest)
        return original(worker, *rest)

    _replace_calls(kind, noting)
    _around_describe(kind, describe)


def _remove(kind, target):
    module, _, attribute = target.partition(":")
    *owners, name = attribute.split(".")
    owner = functools.reduce(getattr, owners, importlib.import_module(module))
    plugin_of(kind).install = mock.patch.object(owner, name, None)(plugin_of(kind).install)


def _fail(kind, target):
    _replace_calls(kind, lambda hook: _raise if hook.target == target else hook.call)


def _hide(kind, path):
    _around_describe(kind, lambda original, worker, *rest: original(_Without(worker, path), *rest))


def _unread(kind, method):
    setattr(getattr(_module(kind, "adapter"), _ADAPTERS[kind]), method, _raise)


def _raise(*_, **__):
    raise RuntimeError("broken by the test")


def _module(kind, name):
    return importlib.import_module(f"launchlink.adapters.{kind}.{name}")


def _replace_calls(kind, call_for):
    table = plugin_of(kind).table
    plugin_of(kind).table = lambda: [hook._replace(call=call_for(hook)) for hook in table()]


def _around_describe(kind, call):
    reader = _module(kind, _READERS[kind])
    reader.describe = functools.partial(call, reader.describe)
    if kind == "vllm":
        reader.ask_workers = functools.partial(call, reader.ask_workers)


class _Spy:
    def __init__(self, real, prefix, note):
        self.__real, self.__prefix, self.__note = real, prefix, note

    def __getattr__(self, name):
        value, path = getattr(self.__real, name), self.__prefix + name
        # One loop reads all of vLLM's config. Its groups stand for its hundreds of fields.
        in_bulk = sys._getframe(1).f_globals["__name__"].endswith(".fields")
        self.__note(path)
        if in_bulk or isinstance(value, _PLAIN) or inspect.isroutine(value):
            return value
        return _Spy(value, f"{path}.", self.__note)


class _Without:
    def __init__(self, real, path):
        self.__real = real
        self.__first, _, self.__rest = path.partition(".")

    def __getattr__(self, name):
        if name != self.__first:
            return getattr(self.__real, name)
        if self.__rest:
            return _Without(getattr(self.__real, name), self.__rest)
        raise AttributeError(f"{name} is hidden by the test")
