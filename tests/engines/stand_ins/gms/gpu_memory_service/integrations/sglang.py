from sglang.srt.arg_groups.overrides import declare_resolution


def setup_gms(server_args):
    """As the real one does, it declares the memory saver and returns a loader's class."""
    from gpu_memory_service.loader import GMSModelLoader

    declare_resolution(server_args, "dynamo.gms", enable_memory_saver=True)
    return GMSModelLoader
