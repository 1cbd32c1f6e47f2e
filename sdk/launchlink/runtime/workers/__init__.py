"""How an engine's worker processes tell its main process what they run with."""
