"""A plugin of vLLM's by which its CPU platform asks Ray for the GPUs that Ray is told it has."""

from vllm.platforms.cpu import CpuPlatform


def register():
    CpuPlatform.ray_device_key = "GPU"
