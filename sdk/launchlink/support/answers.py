"""Views of engines that have no plugin, from what they say of themselves."""

from __future__ import annotations

from dataclasses import replace

from launchlink.model.errors import InvalidInput
from launchlink.model.phases import Phase
from launchlink.model.places import Server
from launchlink.model.secrets import Redactor
from launchlink.model.secrets.facts import without_secrets
from launchlink.model.values import shown
from launchlink.model.view import View
from launchlink.support.installed import endpoints


def from_document(document: object, name: str, url: str | None = None) -> View | None:
    """None if no adapter knows it for its engine's."""
    for kind, endpoint in endpoints().items():
        try:
            answer = endpoint.read(document) if isinstance(document, dict) else None
        except (ArithmeticError, TypeError) as error:
            raise InvalidInput(f"{name} has a value of the wrong type: {error}") from None
        if not answer:
            continue
        redactor = Redactor(answer.schema)
        redactor.fields({"flags": list(answer.command)})
        fields = {key: shown(value) for key, value in redactor.fields(answer.fields).items()}
        facts = replace(answer.facts, server=replace(answer.facts.server or Server(), url=url))
        return View(
            name=name,
            phase=Phase.READY,
            mode="outside",
            kind=kind,
            version=answer.version,
            **vars(without_secrets(facts, redactor)),
            fields=fields,
            raw=fields,
            explicit=frozenset(answer.explicit),
            unchecked=tuple(answer.unchecked),
        )
    return None
