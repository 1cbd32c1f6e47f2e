"""For your own tests: a real service, an engine that does as it is told, and an adapter's exam."""

from launchlink.testing.conformance import Conformance
from launchlink.testing.embedded import embedded_service
from launchlink.testing.scripted import ScriptedEngine

__all__ = ["Conformance", "ScriptedEngine", "embedded_service"]
