"""Removes secrets from those of an engine's facts that hold text which its operator chose."""

from __future__ import annotations

from dataclasses import replace

from launchlink.model.facts import Facts
from launchlink.model.notices import Notice, code_of
from launchlink.model.secrets.redactor import Redactor
from launchlink.model.values import shown


def without_secrets(facts: Facts, redactor: Redactor) -> Facts:
    name, kv, server, transfer = redactor.public_name, facts.kv, facts.server, facts.transfer
    if kv and kv.hashing:
        # A LoRA's key may be a URL with a password in it. Masked, it would give wrong hashes.
        keys = (k for k in kv.hashing.lora_keys if (name(k.name), name(k.key)) == (k.name, k.key))
        kv = replace(kv, hashing=replace(kv.hashing, lora_keys=tuple(keys)))
    if server:
        server = replace(
            server,
            models=tuple(map(name, server.models)),
            loras=tuple(map(name, server.loras)),
            weight_version=name(server.weight_version) if server.weight_version else None,
        )
    if transfer:
        terms = redactor.fields(transfer.terms)
        transfer = replace(transfer, terms={key: shown(value) for key, value in terms.items()})
    return replace(
        facts,
        model=name(facts.model),
        kv=kv,
        server=server,
        transfer=transfer,
        notices=tuple(Notice(redactor.message(n), code_of(n)) for n in facts.notices),
    )
