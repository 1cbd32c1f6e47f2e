"""What a plan needs of a model: its config, and how large its weights are at least."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from launchlink.planning.job import CannotPlan


def check_readable(model: str, revision: str | None) -> None:
    """An engine reports a config that this machine cannot fetch as if the flags were wrong."""
    from huggingface_hub import hf_hub_download

    remedy = f"Pass --model {model}=FOLDER, with a folder that has its config.json"
    if (folder := Path(model)).exists() or model.lower() in ("none", "dummy"):
        if folder.is_dir() and not {"config.json", "params.json"} & {
            f.name for f in folder.iterdir()
        }:
            raise CannotPlan(f"{model} has no config.json")
    elif not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", model):
        raise CannotPlan(f"the model {model} is not on this machine. {remedy}")
    else:
        try:
            hf_hub_download(model, "config.json", revision=revision)
        except Exception as error:
            cause = type(error).__name__
            raise CannotPlan(f"the hub did not give {model} ({cause}). {remedy}") from None


def prefer_built_in_code() -> None:
    """Where transformers has a class for a model, a plan takes that one.

    With --trust-remote-code it would want the model's own Python files, which a config lacks.
    """
    from transformers import dynamic_module_utils

    decide = dynamic_module_utils.resolve_trust_remote_code

    def resolve(trusted: Any, name: Any, has_local_code: bool, *args: Any, **kwargs: Any) -> Any:
        return False if has_local_code else decide(trusted, name, has_local_code, *args, **kwargs)

    vars(dynamic_module_utils)["resolve_trust_remote_code"] = resolve


def refuse_own_code(refuse: Callable[[str], NoReturn]) -> None:
    """Calls `refuse` with the file's name, where transformers would fetch a model's own code.

    Refusing to run that file would be too late: transformers first imports what the file imports.
    """
    from transformers import dynamic_module_utils

    def fetch(_: object, module_file: str, *args: Any, **kwargs: Any) -> NoReturn:
        refuse(module_file)

    vars(dynamic_module_utils)["get_cached_module_file"] = fetch


def least_bytes(model: str, revision: str | None, quantization: str | None) -> int | None:
    """A lower bound for a model's weights. None if transformers has no class for it.

    The model is built with no memory, and each weight counts with the fewest bits that any has.
    The config is read anew, since an engine's own class for it adds defaults with other meanings.
    """
    import torch
    import transformers
    from transformers.models.auto.configuration_auto import CONFIG_MAPPING_NAMES

    try:
        whole, _ = transformers.PretrainedConfig.get_config_dict(model, revision=revision)
        text = whole.get("text_config") or whole
        kind = getattr(transformers, CONFIG_MAPPING_NAMES[text["model_type"]])
        with torch.device("meta"):
            built = transformers.AutoModel.from_config(kind.from_dict(dict(text)))
    except Exception:  # It is only a bound, and the plan says that it was not checked.
        return None
    stated = [value for key, value in (text | whole).items() if "quant" in key or "dtype" in key]
    hints = json.dumps([quantization, stated]).lower()
    widths = [int(bits) for bits in re.findall(r'bits": ([1-9]\d*)', hints)]
    widths += [bits for bits, words in _BITS.items() if re.search(words, hints)]
    if quantization and not widths:
        return None
    bits = min([16, *widths])
    return int(sum(weight.numel() for weight in built.parameters())) * bits // 8


_BITS = {4: r"fp4|int4|w4|nf4|4bit|awq", 8: r"fp8|int8|w8|float8"}
