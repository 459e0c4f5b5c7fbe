"""Resolving the `device` parameter, without importing PyTorch unless a GPU is requested."""

from importlib.util import find_spec

from crestline.errors import ParameterError

DEVICES = ("cpu", "cuda", "auto")


def resolve_device(device: str) -> str:
    """Return "cpu" or "cuda". With "auto", the result is "cuda" if PyTorch finds a GPU."""
    if device not in DEVICES:
        raise ParameterError(
            t"{'device':parameter} must be 'cpu', 'cuda' or 'auto'; got {device!r}."
        )
    if device == "cpu":
        return "cpu"
    if find_spec("torch") is None:
        problem = "PyTorch is not installed. Install Crestline's 'gpu' extra"
    else:
        import torch

        if torch.cuda.is_available():
            return "cuda"
        problem = f"PyTorch {torch.__version__} finds none. Check the NVIDIA driver"
    if device == "auto":
        return "cpu"
    raise ParameterError(
        t"{'device':parameter}='cuda' requires a CUDA GPU, but {problem}, or pass "
        t"{'device':parameter}='auto' to fall back to the CPU."
    )
