"""Dynamo's own parser, for a plan of one of its workers."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

from launchlink.adapters import CannotPlan


def parser_of(kind: str) -> Any:
    """The worker's module `args`. From here on, this process counts as that worker."""
    if not (importlib.util.find_spec("dynamo") and importlib.util.find_spec(f"dynamo.{kind}")):
        raise CannotPlan("a plan of Dynamo's worker needs ai-dynamo, beside the engine")

    async def fetch_nothing(model: str, **_: object) -> str:
        return model

    # Dynamo would look for this machine's address, and refuse one that has only loopback.
    os.environ.setdefault("VLLM_NIXL_SIDE_CHANNEL_HOST", "192.0.2.1")
    parser = importlib.import_module(f"dynamo.{kind}.args")
    vars(parser)["fetch_model"] = fetch_nothing  # It would download the weights.
    sys.modules.setdefault(main := f"dynamo.{kind}.main", ModuleType(main))
    return parser
