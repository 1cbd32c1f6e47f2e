"""Views from before 0.3.0, which may be saved in a file or in a store, in today's form."""

from __future__ import annotations

from dataclasses import replace

from launchlink.compare.rules import rules_of
from launchlink.model.facts import filled
from launchlink.model.notices import Notice, NoticeCode, code_of
from launchlink.model.view import View


def upgraded(view: View) -> View:
    """With its model and its role, and the one code that `check` asks for."""
    if view.model or view.role:
        return view
    if view.fields:
        view = filled(view, rules_of(view).facts_of_older(view))
    role = view.capacity.role if view.capacity else view.role
    return replace(view, role=role, notices=tuple(map(_with_code, view.notices)))


def _with_code(notice: Notice) -> Notice:
    """Those releases said so in no other words."""
    silent = notice.startswith("no KV event") or notice.endswith("no block will be announced")
    return Notice(notice, NoticeCode.NO_KV_EVENTS) if silent and not code_of(notice) else notice
