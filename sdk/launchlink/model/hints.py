"""What to tell somebody who has misspelt a word."""

import difflib
from collections.abc import Collection


def unknown_field(key: str, known: Collection[str]) -> str:
    return f"unknown field{nearest(key, known)}"


def nearest(word: str, known: Collection[str]) -> str:
    """A hint to append to a complaint."""
    if close := difflib.get_close_matches(word, known, n=1, cutoff=0.6):
        return f"; did you mean {close[0]}?"
    return f"; expected one of {', '.join(known)}" if 0 < len(known) <= 5 else ""
