"""A plugin for vLLM that says that a CPU has sleep mode."""


def register():
    from vllm.platforms import current_platform

    type(current_platform).is_sleep_mode_available = lambda _: True
