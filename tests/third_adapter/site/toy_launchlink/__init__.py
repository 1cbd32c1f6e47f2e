"""The toy engine's adapter: a package outside launchlink, as docs/own-engine.md describes."""

from launchlink.adapters import plug_in


def register():
    import toy

    plug_in(__name__, "toy", toy.__version__, oldest="1.0")
