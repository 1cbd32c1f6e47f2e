"""The engine kit, for an engine with no resolver of its own."""

from launchlink.engine.config import Config
from launchlink.engine.kit import Engine
from launchlink.engine.pipeline import Draft, Final, Pipeline, defaults
from launchlink.engine.record import setting
from launchlink.model.errors import Unsupported

__all__ = ["Config", "Draft", "Engine", "Final", "Pipeline", "Unsupported", "defaults", "setting"]
