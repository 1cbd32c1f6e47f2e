"""In place of the plugin by which V1 hooks into SGLang."""


def register():
    pass
