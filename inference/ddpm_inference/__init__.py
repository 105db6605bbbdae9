"""Sample a diffusion model from its ONNX file, without PyTorch."""

from typing import TYPE_CHECKING, Any

from ddpm_core.errors import DdpmError

if TYPE_CHECKING:
    from ddpm_inference.pipeline import Pipeline

__all__ = ["DdpmError", "Pipeline"]


def __getattr__(name: str) -> Any:
    # Lazily, so that the commands that share this package's console start without ONNX Runtime.
    if name == "Pipeline":
        from ddpm_inference.pipeline import Pipeline

        return Pipeline
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
