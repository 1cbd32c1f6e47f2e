"""What an engine reads from its environment."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping

from launchlink.model.declarations import DECLARATION, Declaration
from launchlink.model.errors import InvalidInput
from launchlink.model.frozen import dataclass
from launchlink.model.names import check_word, field_name, fill
from launchlink.wire.address import find_address
from launchlink.wire.credentials import Credentials

TIMEOUT = 30.0
NOT_HANDED_ON = f"Its launcher sets {DECLARATION}: pass that on to the engine's process"


@dataclass(frozen=True)
class Settings:
    name: str
    address: str
    credentials: Credentials
    expect: tuple[str, ...]
    allow: frozenset[str]
    launch_id: str
    timeout: float
    declaration: Declaration | None = None
    """For this engine alone, from whoever started it."""
    mode: str = "enforce"

    @classmethod
    def read(cls, environment: Mapping[str, str]) -> Settings | None:
        """None where launchlink is not enabled, or only observes and cannot be set up."""
        if not (template := environment.get("LAUNCHLINK_ENGINE")):
            return None
        mode = mode_in(environment)
        try:
            return cls._read(environment, template, mode)
        except InvalidInput as error:
            if mode == "enforce":
                raise
            logging.getLogger("launchlink").warning(
                "launchlink does not observe this engine: %s", error
            )
            return None

    @classmethod
    def _read(cls, environment: Mapping[str, str], template: str, mode: str) -> Settings:
        handed = _declaration(environment.get(DECLARATION))
        listed = _words(environment, "LAUNCHLINK_EXPECT")
        expected = [word for word in listed if not (handed and word == DECLARATION)]
        expected = expected if mode == "enforce" else []
        if DECLARATION in expected:
            raise InvalidInput(f"the declaration did not arrive. {NOT_HANDED_ON}")
        return cls(
            fill(template, environment),
            find_address(environment.get("LAUNCHLINK_ADDRESS")),
            Credentials.read(environment),
            tuple(check_word("source in LAUNCHLINK_EXPECT", w) for w in expected),
            allowed_in(environment),
            environment.get("LAUNCHLINK_LAUNCH", ""),
            _seconds(environment.get("LAUNCHLINK_TIMEOUT")),
            handed,
            mode,
        )


def mode_in(environment: Mapping[str, str]) -> str:
    if (mode := environment.get("LAUNCHLINK_MODE") or "enforce") not in ("enforce", "observe"):
        raise InvalidInput(f"LAUNCHLINK_MODE must be enforce or observe, not {mode!r}")
    return mode


def allowed_in(environment: Mapping[str, str]) -> frozenset[str]:
    """The fields that the operator has opened to launchers."""
    return frozenset(map(field_name, _words(environment, "LAUNCHLINK_ALLOW")))


def _words(environment: Mapping[str, str], variable: str) -> list[str]:
    return environment.get(variable, "").replace(",", " ").split()


def _declaration(text: str | None) -> Declaration | None:
    if not text:
        return None
    # Not at the top: child processes load no protobuf.
    from launchlink.wire.declarations import declaration_from_text

    try:
        return declaration_from_text(text)
    except InvalidInput as error:
        raise InvalidInput(f"cannot read {DECLARATION}: {error}") from None


def _seconds(text: str | None) -> float:
    try:
        seconds = float(text or TIMEOUT)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise InvalidInput(f"LAUNCHLINK_TIMEOUT must be a number of seconds, not {text!r}")
    return seconds
