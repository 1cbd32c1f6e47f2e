"""Changes of a value that keep its meaning, in any engine."""

from launchlink.model.values import Value


def only_spelled_out(key: str, before: Value, after: Value) -> bool:
    """Whether an engine has only changed the case of a word, or said what "auto" comes to."""
    if before == "auto":
        # Null means that it found none. The cache's "auto" is the model's type, and no other.
        return after is not None and key != "kv_cache_dtype"
    return isinstance(before, str) and isinstance(after, str) and before.lower() == after.lower()
