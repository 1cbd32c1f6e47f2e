"""What to tell somebody who has misspelt a word."""

import difflib
import heapq
from collections.abc import Collection
from itertools import islice, pairwise

# difflib takes up to cubic time for one pair of words. So it gets only a few short ones.
_LONGEST = 64
_CONSIDERED = 2000
_COMPARED = 10


def unknown_field(key: str, known: Collection[str]) -> str:
    return f"unknown field{nearest(key, known)}"


def nearest(word: str, known: Collection[str]) -> str:
    """A hint to append to a complaint."""
    word = word[: 2 * _LONGEST]
    short = [each for each in islice(known, _CONSIDERED) if len(each) <= _LONGEST]
    pairs = set(pairwise(word))

    def likeness(other: str) -> float:
        return len(pairs.intersection(pairwise(other))) / (len(word) + len(other) + 1)

    likely = heapq.nlargest(_COMPARED, short, key=likeness)
    if close := difflib.get_close_matches(word, likely, n=1, cutoff=0.6):
        return f"; did you mean {close[0]}?"
    return f"; expected one of {', '.join(short)}" if 0 < len(short) == len(known) <= 5 else ""
