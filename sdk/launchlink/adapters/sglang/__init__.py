"""The SGLang plugin."""

from launchlink.adapters import plug_in


def register() -> None:
    plug_in(__name__)
