"""The vLLM plugin."""

from launchlink.adapters import plug_in

OLDEST = "0.31.0"


def register() -> None:
    import vllm

    plug_in(__name__, "vllm", vllm.__version__, OLDEST)
