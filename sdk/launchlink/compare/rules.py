"""Asks each view's own adapter, since one comparison may span several kinds of engine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from launchlink.model.errors import listed
from launchlink.model.findings import Finding
from launchlink.model.values import Value
from launchlink.model.view import View
from launchlink.support.installed import support_of
from launchlink.support.rules import Rules

# What rules raise for an engine that claims their kind, but lacks a field or has an odd value.
ODD_FIELDS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def unreadable(views: Sequence[View], error: Exception) -> Finding:
    names = tuple(view.name for view in views)
    message = f"{listed(names[:3], len(names))} could not be checked in full: {error!r}"
    return Finding("unreadable", message, names)


def among(views: Sequence[View], findings: Iterable[Finding]) -> Iterator[Finding]:
    """The findings of one group, so that an odd engine there leaves the others to be checked."""
    try:
        yield from findings
    except ODD_FIELDS as error:
        yield unreadable(views, error)


def rules_of(view: View) -> Rules:
    return support_of(view.kind).rules


def is_per_process(path: str, views: Iterable[View]) -> bool:
    """Whether each of these says so."""
    return all(rules_of(view).is_per_process(view, path) for view in views)


def shared_part(view: View, key: str) -> Value:
    return rules_of(view).shared_part(view, key)
