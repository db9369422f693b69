"""Makes conda-forge's CUDA build of vLLM choose its CPU platform, which needs no driver."""


def name() -> str:
    return "vllm.platforms.cpu.CpuPlatform"
