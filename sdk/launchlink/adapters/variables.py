"""The variables of Python, Dynamo and the libraries under both engines that change how one runs."""

SHARED = r"PYTHONHASHSEED|PYTORCH_\w+|(DYN|NCCL|NVSHMEM|UCX|NIXL|MC|FLASHINFER)_\w+"
# These differ between the processes of any healthy fleet.
PER_PROCESS = r"\w+_(HOST|IP|PORT|WORKER_ID|RANK|RANK_LOCAL)"
