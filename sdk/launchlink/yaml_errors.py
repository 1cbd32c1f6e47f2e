"""Errors in YAML files, with their line and without its text."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import yaml

from launchlink.model.errors import InvalidInput


def error_at(place: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)


@contextlib.contextmanager
def explained(label: str) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may be a secret.
        problem = ", ".join(filter(None, [error.context, error.problem]))
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InvalidInput(f"{label}, line {line}: {problem}") from None
    except yaml.YAMLError as error:
        raise InvalidInput(f"{label} is not UTF-8 text: {str(error).splitlines()[0]}") from None
