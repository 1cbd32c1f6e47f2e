"""Prints views as JSON, each as it comes, so that a fleet of any size takes little memory."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from launchlink.model.view import View
from launchlink.wire.view_text import ViewWriter


def print_one(view: View) -> None:
    print(ViewWriter("").text(view), flush=True)


def print_array(views: Iterable[View]) -> None:
    """If the views break off, the array is not closed."""
    writer, started = ViewWriter("  "), False
    for view in views:
        sys.stdout.write(",\n  " if started else "[\n  ")
        sys.stdout.write(writer.text(view))
        started = True
    print("\n]" if started else "[]", flush=True)


def print_listing(views: Iterable[View]) -> None:
    """One on each line. If the views break off, the last lacks its end, and so is not JSON."""
    writer, end = ViewWriter(None), ""
    for view in views:
        sys.stdout.write(end + writer.text(view).removesuffix("}"))
        end = "}\n"
    print(end, end="", flush=True)


def print_stream(views: Iterable[View]) -> None:
    """One on each line, for a reader that waits for each."""
    writer = ViewWriter(None)
    for view in views:
        print(writer.text(view), flush=True)
