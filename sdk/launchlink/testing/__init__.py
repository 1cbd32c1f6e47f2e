"""For your own tests: a real service, a scripted engine, and a conformance suite for adapters."""

from launchlink.testing.conformance import Conformance
from launchlink.testing.embedded import embedded_service
from launchlink.testing.scripted import ScriptedEngine

__all__ = ["Conformance", "ScriptedEngine", "embedded_service"]
