"""Hooks for vLLM's API servers, which run in the main process or in processes of their own."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from launchlink.adapters import READY, Original
from launchlink.adapters.probes import accepts, announce_once, url_of
from launchlink.adapters.vllm.handover import inherited
from launchlink.adapters.vllm.main_process import laid_over, main

LORAS = "the loaded LoRAs"


def server_starts(original: Original, server: Any, sockets: Any = None) -> Any:
    def tell() -> None:
        if not (handover := inherited()):
            return
        url, models = None, []
        with main.attempt("the server's URL and names"):
            (listener, *_) = sockets or server.servers[0].sockets
            url = url_of("https" if server.config.is_ssl else "http", listener.getsockname())
            served = server.config.app.state.openai_serving_models
            models = [model.name for model in served.base_model_paths]
        handover.channel.listening(url, models)

    return main.after(original(server, sockets), tell, READY)


def server_unloads_lora(original: Original, models: Any, request: Any) -> Any:
    """To unload a LoRA, vLLM only forgets its name, and tells no core."""

    def tell() -> None:
        if request.lora_name not in models.lora_requests and (handover := inherited()):
            handover.channel.loras({request.lora_name: None})

    return main.after(original(models, request), tell, LORAS)


def rust_front_end_starts(original: Original, *args: Any, **kwargs: Any) -> Any:
    """It takes its limits from the parsed flags, and listens once vLLM's cores are up."""
    if not (handover := inherited()):
        return original(*args, **kwargs)
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    address, flags = given["sock"].getsockname(), given["args"]
    with laid_over(flags, handover.arguments):
        result = original(*args, **kwargs)
        url = url_of("https" if flags.ssl_certfile else "http", address)
        announce_once(main, functools.partial(accepts, address), url, flags.served_model_name or ())
    return result
