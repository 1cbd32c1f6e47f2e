"""Tokens, TLS, and where the service listens."""
