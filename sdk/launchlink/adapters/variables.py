"""The variables that change how an engine runs, as regular expressions."""

# Those of Python, Dynamo and the libraries under both engines.
_SHARED = r"PYTHONHASHSEED|PYTORCH_\w+|(DYN|NCCL|NVSHMEM|UCX|NIXL|MC|FLASHINFER)_\w+"
OF_SGLANG = rf"SGL(ANG)?_\w+|{_SHARED}"
OF_VLLM = rf"VLLM_\w+|{_SHARED}"
# These differ between the processes of any healthy fleet.
PER_PROCESS = r"\w+_(HOST|IP|PORT|WORKER_ID|RANK|RANK_LOCAL)"
