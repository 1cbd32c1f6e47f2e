"""Asks each view's own adapter, since one comparison may span several kinds of engine."""

from __future__ import annotations

from collections.abc import Iterable

from launchlink.model.values import Value
from launchlink.model.view import View
from launchlink.support.installed import support_of
from launchlink.support.rules import Rules


def rules_of(view: View) -> Rules:
    return support_of(view.kind).rules


def is_per_process(path: str, views: Iterable[View]) -> bool:
    """Whether each of these says so."""
    return all(rules_of(view).is_per_process(view, path) for view in views)


def shared_part(view: View, key: str) -> Value:
    return rules_of(view).shared_part(view, key)
