"""From a command as a person types it to the one that is planned."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence

from launchlink.model.errors import InvalidInput
from launchlink.planning.job import invocation_of
from launchlink.support.installed import plannable


def whole_command(words: Sequence[str]) -> list[str]:
    """A command may come in one pair of quotes, and some engines' flags may stand alone."""
    if len(words) == 1 and invocation_of(split := words[0].split()) and split[1:]:
        try:
            words = shlex.split(words[0])
        except ValueError as error:
            raise InvalidInput(f"cannot split the command into words: {error}") from None
    if not invocation_of(words) and _names_no_program(words):
        for engine in plannable().values():
            if engine.program_for:
                return [*engine.program_for(words), *words]
    return list(words)


def _names_no_program(words: Sequence[str]) -> bool:
    """Whether these are only flags, perhaps after a model."""
    first, *rest = words
    if first.startswith("-"):
        return True
    is_a_program = first.startswith("python") or "/bin/" in first
    return not is_a_program and (not rest or rest[0].startswith("-"))


def with_folders(command: Sequence[str], folders: Mapping[str, str]) -> list[str]:
    """Each model's name becomes its folder, except as the name that it is served under."""
    naming = tuple(flag for engine in plannable().values() for flag in engine.served_name_flags)
    words = []
    for before, word in zip(["", *command], command, strict=False):
        flag, equals, value = word.rpartition("=")
        if (flag or before).startswith(naming):
            words.append(word)
        elif value in folders:
            words.append(flag + equals + folders[value])
        else:
            words.append(_in_json(word, folders))
    return words


def _in_json(word: str, folders: Mapping[str, str]) -> str:
    for model, folder in folders.items():
        word = word.replace(f'"{model}"', f'"{folder}"')
    return word
