"""Says whether PyTorch can use the GPU, and which libcupti it loads when left alone."""

import platform

import harness


def main() -> None:
    """Reports the versions."""
    harness.require("torch", "the Python steps")
    import torch

    if not torch.cuda.is_available():
        harness.skip(f"the Python steps, as PyTorch {torch.__version__} finds no GPU")
    harness.report(
        versions=f"Python {platform.python_version()}, PyTorch {torch.__version__}"
    )


if __name__ == "__main__":
    main()
