"""Views by a live name, from a file in which they were saved, or from an engine's own URL."""

from __future__ import annotations

import json
import os
import re
from dataclasses import replace

import click

from launchlink.cli.json_files import documents
from launchlink.cli.outside import fetch, is_url
from launchlink.client import Client
from launchlink.model.errors import InvalidInput
from launchlink.model.view import View
from launchlink.model.view_json import ViewReader
from launchlink.support.answers import from_document

_MAX_VIEWS = 200_000


def is_file(target: str) -> bool:
    """A folder is not, so the name `prod` still works beside a folder of that name."""
    spelled = target == "-" or target.startswith(("/", "./", "../")) or target.endswith(".json")
    return spelled or os.path.isfile(target)


def views_of(client: Client, target: str) -> list[View]:
    """Those in the file, or those at and below the name."""
    if is_url(target):
        return [fetch(target)]
    if is_file(target):
        return _read_views(target)
    return [view_of(client, target)] if "@" in target else client.list(target)


def view_of(client: Client, target: str) -> View:
    if is_url(target):
        return fetch(target)
    if not is_file(target):
        name, at, revision = target.partition("@")
        if re.fullmatch(r"[\w.-]+:\d+", target):
            raise InvalidInput(f"{target} is no name. For a server, write http://{target}")
        if at and not re.fullmatch(r"[0-9]{1,18}", revision):
            raise InvalidInput("after @ comes a revision, as `launchlink history` lists them")
        return client.get(name, revision=int(revision) if at else None)
    if len(views := _read_views(target)) != 1:
        raise InvalidInput(f"{target} holds {len(views)} views, and one is needed")
    return views[0]


def _read_views(path: str) -> list[View]:
    """One view, an array of them, or one on each line."""
    try:
        views: list[View] = []
        read = ViewReader().read
        with click.open_file(path, "rb") as file:
            for document in documents(file):
                name = f"{path}#{len(views) + 1}" if views else path
                views.append(from_document(document, name) or read(document))
                if len(views) > _MAX_VIEWS:
                    raise InvalidInput(f"a file has at most {_MAX_VIEWS} views")
        if not views:
            raise InvalidInput("it holds no view")
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        hint = "Save a view with `launchlink get NAME --json`, or `launchlink plan --json`"
        raise InvalidInput(f"{path}, line {error.lineno}: not JSON ({error.msg}). {hint}") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path}: {error}") from None
    # Each command's plan is called "plan", so it needs a name of its own.
    if len(views) == 1 and views[0].name == "plan" and views[0].plan and path != "-":
        return [replace(views[0], name=path)]
    views = [
        replace(v, name=f"{v.name}#{n}") if v.plan and v.name == "plan" else v
        for n, v in enumerate(views, 1)
    ]
    return list({view.name: view for view in views}.values())  # Of a saved watch, the last counts.
