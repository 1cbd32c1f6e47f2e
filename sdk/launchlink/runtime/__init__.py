"""What runs in an engine's process, whichever engine that is. docs/adapters.md is the guide."""
