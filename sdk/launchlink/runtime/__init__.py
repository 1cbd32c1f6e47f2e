"""What runs in an engine's process, whichever engine that is. docs/own-engine.md is the guide."""
