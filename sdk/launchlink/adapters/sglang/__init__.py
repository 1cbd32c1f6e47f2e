"""The SGLang plugin."""

from launchlink.adapters import plug_in

OLDEST = "0.5.20"


def register() -> None:
    import sglang

    plug_in(__name__, "sglang", sglang.__version__, OLDEST)
