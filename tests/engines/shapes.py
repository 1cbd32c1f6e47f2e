"""Argument shapes over pretended GPUs, as (gpu, model, flags)."""

from packaging.version import Version

KV = '--kv-events-config {"publisher":"zmq","endpoint":"tcp://*:5557"}'
EAGLE = "--speculative-num-steps 3 --speculative-eagle-topk 1 --speculative-num-draft-tokens 4"

_FLAGS = {
    "llama": [
        "",
        "--page-size 8",
        "--page-size 16 --attention-backend flashinfer",
        "--attention-backend triton --disable-radix-cache",
        "--tp-size 2 --pp-size 2",
        "--dp-size 2",
        "--tp-size 16 --nnodes 2 --node-rank 1 --dist-init-addr 127.0.0.1:5000",
        "--kv-cache-dtype fp8_e4m3 --max-running-requests 64",
        "--chunked-prefill-size -1 --mem-fraction-static 0.7",
        "--enable-hierarchical-cache --page-size 64",
        "--enable-deterministic-inference",
        "--disaggregation-mode prefill",
        "--disaggregation-mode decode --page-size 32",
        "--enable-memory-saver --enable-forward-pass-metrics",
        f"--speculative-algorithm EAGLE3 --speculative-draft-model-path MODEL {EAGLE}",
        "--speculative-algorithm NGRAM",
        "--api-key hunter2hunter2 --weight-version 1.10",
        # Refused by SGLang.
        "--enable-hierarchical-cache --disable-radix-cache",
        "--speculative-algorithm NO_SUCH",
        "--ssl-keyfile /no/such/key",
    ],
    "deepseek-v3": [
        "",
        "--page-size 32",
        "--attention-backend flashmla --page-size 16",
        "--attention-backend flashmla --page-size 16 --tp-size 8 --dcp-size 2",
        "--tp-size 8 --ep-size 8",
        "--tp-size 8 ATTENTION_DP=4",
        "--tp-size 16 ATTENTION_DP=8 --nnodes 2 --node-rank 1 --dist-init-addr 127.0.0.1:5000",
        f"--tp-size 8 --speculative-algorithm EAGLE {EAGLE}",
    ],
    "deepseek-v3.2": ["--page-size 16", "--tp-size 8 ATTENTION_DP=8"],
    "qwen3-moe": ["", "--tp-size 4 --ep-size 4"],
    "gemma2": ["", "--page-size 16"],
}
SHAPES = [
    (gpu, model, f"{flags} {KV}")
    for gpu in ("a100", "h100", "b200")
    for model, variants in _FLAGS.items()
    for flags in variants
]


def command_line(version, path, flags):
    words = ["--model-path", path, "--random-seed", "7"]
    for word in flags.split():
        if word.startswith("ATTENTION_DP="):
            old = Version(version) < Version("0.5.22")
            words += [
                *(["--enable-dp-attention", "--dp-size"] if old else ["--attn-dp-size"]),
                word[-1],
            ]
        else:
            words.append(path if word == "MODEL" else word)
    return words
