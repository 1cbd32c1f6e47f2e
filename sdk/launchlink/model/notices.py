"""Lines in a view that say why a fact is missing, or warn of something."""

from __future__ import annotations

from collections.abc import Sequence

from launchlink.model.phases import Word


class NoticeCode(Word):
    """What a notice is about. Programs go by this, since the text may change in any release."""

    NO_KV_EVENTS = "no_kv_events"  # They are turned on, and yet no block will be announced.
    FACT_MISSING = "fact_missing"  # It could not be read, or the ranks disagree on it.
    PLUGIN_TROUBLE = "plugin_trouble"  # Part of the plugin does not work in this engine.
    SECOND_ENGINE = "second_engine"
    UNREAD_VARIABLE = "unread_variable"
    NAME_TAKEN = "name_taken"
    TOO_LARGE = "too_large"  # Part of the view is left out.
    NEEDS_ALLOW = "needs_allow"  # In a plan: a remote launcher could not declare the same.


class Notice(str):
    """Text for people, with a `code` for programs."""

    code: str
    """A `NoticeCode`, or one of a newer release. Empty if the engine gave none."""

    def __new__(cls, text: str, code: str = "") -> Notice:
        notice = super().__new__(cls, text)
        notice.code = str(code)
        return notice


def code_of(notice: str) -> str:
    """A view that a program made itself may hold plain text."""
    return notice.code if isinstance(notice, Notice) else ""


def with_codes(texts: Sequence[str], codes: Sequence[str]) -> tuple[Notice, ...]:
    """Messages and files hold the two in lists of their own, so that the text stays plain."""
    return tuple(map(Notice, texts, codes) if len(codes) == len(texts) else map(Notice, texts))
