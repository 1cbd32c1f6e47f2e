"""Model folders with a config.json and no weights, which is all that resolution reads."""

import json

_DENSE = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 32,
    "max_position_embeddings": 8192,
    "vocab_size": 128256,
    "torch_dtype": "bfloat16",
}
_DEEPSEEK = {
    **_DENSE,
    "architectures": ["DeepseekV3ForCausalLM"],
    "model_type": "deepseek_v3",
    "hidden_size": 7168,
    "num_attention_heads": 128,
    "num_key_value_heads": 128,
    "num_hidden_layers": 61,
    "kv_lora_rank": 512,
    "q_lora_rank": 1536,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "n_routed_experts": 256,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 2048,
}
CONFIGS = {
    "llama": {**_DENSE, "architectures": ["LlamaForCausalLM"], "model_type": "llama"},
    "deepseek-v3": _DEEPSEEK,
    "deepseek-v3.2": {
        **_DEEPSEEK,
        "architectures": ["DeepseekV32ForCausalLM"],
        "model_type": "deepseek_v32",
        "index_topk": 2048,
        "index_head_dim": 128,
        "index_n_heads": 64,
    },
    "qwen3-moe": {
        **_DENSE,
        "architectures": ["Qwen3MoeForCausalLM"],
        "model_type": "qwen3_moe",
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "moe_intermediate_size": 768,
    },
    "qwen3-next": {
        **_DENSE,
        "architectures": ["Qwen3NextForCausalLM"],
        "model_type": "qwen3_next",
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "moe_intermediate_size": 512,
        "full_attention_interval": 4,
    },
    "gpt-oss": {
        **_DENSE,
        "architectures": ["GptOssForCausalLM"],
        "model_type": "gpt_oss",
        "num_attention_heads": 64,
        "sliding_window": 128,
        "layer_types": ["sliding_attention", "full_attention"] * 16,
    },
    "gemma2": {
        **_DENSE,
        "architectures": ["Gemma2ForCausalLM"],
        "model_type": "gemma2",
        "sliding_window": 4096,
    },
}
_FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
_ROUTING = {"n_shared_experts": 1, "n_group": 8, "topk_group": 4, "topk_method": "noaux_tc"}
_LINEAR = {"head_dim": 256, "linear_num_key_heads": 16, "full_attention_interval": 4}
# With enough detail to build their layers. Few layers make a plan quick, and change no block size.
PLANNED = {
    "llama-small": {**CONFIGS["llama"], "num_hidden_layers": 2},
    "v3-fp8": {**_DEEPSEEK, **_ROUTING, "quantization_config": _FP8},
    "v3-small": {**_DEEPSEEK, **_ROUTING, "num_hidden_layers": 4},
    "v3.2-small": {
        **CONFIGS["deepseek-v3.2"],
        **_ROUTING,
        "num_hidden_layers": 4,
        "quantization_config": _FP8,
    },
    "v4-small": {
        **_DENSE,
        "architectures": ["DeepseekV4ForCausalLM"],
        "model_type": "deepseek_v4",
        "num_hidden_layers": 4,
        "num_attention_heads": 64,
        "num_key_value_heads": 1,
        "head_dim": 512,
        "compress_ratios": [0, 0, 4, 128],
        "sliding_window": 128,
        "qk_rope_head_dim": 64,
        "index_head_dim": 128,
        "index_topk": 512,
        "expert_dtype": "fp4",
        "quantization_config": _FP8,
    },
    "remote-code": {
        **_DEEPSEEK,
        "num_hidden_layers": 4,
        "auto_map": {"AutoConfig": "configuration_deepseek.DeepseekV3Config"},
    },
    "gpt-oss-mxfp4": {
        **CONFIGS["gpt-oss"],
        "num_local_experts": 8,
        "quantization_config": {"quant_method": "mxfp4"},
    },
    "next-small": {
        **CONFIGS["qwen3-next"],
        **_LINEAR,
        "num_hidden_layers": 4,
        "num_attention_heads": 16,
        "num_key_value_heads": 2,
        "linear_num_value_heads": 32,
    },
    "qwen3.5-small": {
        "architectures": ["Qwen3_5ForConditionalGeneration"],
        "model_type": "qwen3_5",
        "text_config": {
            **_DENSE,
            **_LINEAR,
            "model_type": "qwen3_5_text",
            "num_hidden_layers": 4,
            "num_attention_heads": 24,
            "num_key_value_heads": 4,
            "linear_num_value_heads": 48,
            "mamba_ssm_dtype": "float32",
        },
    },
    "qwen3-vl": {
        "architectures": ["Qwen3VLForConditionalGeneration"],
        "model_type": "qwen3_vl",
        "text_config": {**_DENSE, "model_type": "qwen3_vl_text", "hidden_size": 5120},
    },
}

# These boot on a CPU, with dummy weights.
TINY_HYBRID = {
    "architectures": ["Qwen3NextForCausalLM"],
    "model_type": "qwen3_next",
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "num_hidden_layers": 4,
    "full_attention_interval": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "num_experts": 2,
    "num_experts_per_tok": 1,
    "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 64,
    "max_position_embeddings": 512,
    "vocab_size": 49152,
    "torch_dtype": "bfloat16",
}
TINY_VISION = {
    **{key: value for key, value in TINY_HYBRID.items() if key in _DENSE},
    "architectures": ["Qwen2_5_VLForConditionalGeneration"],
    "model_type": "qwen2_5_vl",
    "hidden_size": 128,
    "rope_scaling": {"type": "mrope", "mrope_section": [8, 12, 12]},
    "vision_config": {
        **dict.fromkeys(["hidden_size", "intermediate_size", "out_hidden_size"], 128),
        "depth": 1,
        "num_heads": 2,
        "fullatt_block_indexes": [0],
    },
}
VISION_PROCESSOR = {
    "image_processor_type": "Qwen2VLImageProcessor",
    "processor_class": "Qwen2_5_VLProcessor",
    "min_pixels": 56 * 56,
    "max_pixels": 112 * 112,
}


def write_models(folder):
    configs = CONFIGS | PLANNED
    for name, config in configs.items():
        (folder / name).mkdir()
        (folder / name / "config.json").write_text(json.dumps(config))
    return {name: str(folder / name) for name in configs}


def write_models_with_own_code(folder):
    """Each is also a package. If any of their files runs, it leaves the file `ran` in `folder`."""
    configs = {
        "own_config": {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}},
        "own_layers": {
            **PLANNED["llama-small"],
            "architectures": ["MineForCausalLM"],
            "auto_map": {"AutoModel": "mine.Model", "AutoModelForCausalLM": "mine.Model"},
        },
    }
    mark = f"open({str(folder / 'ran')!r}, 'w').close()\n"
    for name, config in configs.items():
        (folder / name).mkdir(parents=True)
        (folder / name / "config.json").write_text(json.dumps(config))
        (folder / name / "mine.py").write_text(f"{mark}import {name}")
        (folder / name / "__init__.py").write_text(mark)
    return {name: str(folder / name) for name in configs}
