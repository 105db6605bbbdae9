"""Pictures as DINOv2 sees them (Oquab et al. 2023; Stein et al. 2023 on why not Inception)."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch.nn import functional

from ddpm_common.hub import download
from ddpm_core.arrays import Array
from ddpm_core.errors import blame
from ddpm_core.images.pixels import on_white
from ddpm_core.progress import Report

MODEL = "facebook/dinov2-small"
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""ImageNet's, which DINOv2 expects."""
_BATCH, _BATCH_IN_CACHE = 25, 8
"""The second is for DINOv2 at full size on a CPU, where it is a fifth faster."""
FULL_SIDE = 224


class Pixels(Protocol):
    """An array of pictures, or anything that makes each when it is asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Array: ...


def input_side(height: int, width: int) -> int:
    """DINOv2's own 224, or half that for pictures too small to gain from it."""
    return 112 if max(height, width) <= 56 else FULL_SIDE


@torch.no_grad()
def in_batches(
    network: Callable[[Array], Array], pixels: Pixels, report: Report, size: int = _BATCH
) -> Array:
    """The features that `network` finds in each picture, as it looks on white."""
    found = []
    for start in range(0, len(pixels), size):
        report(start / len(pixels), "extracting features")
        batch = np.stack([pixels[i] for i in range(len(pixels))[start : start + size]])
        found.append(network(on_white(batch)))
    return np.concatenate(found)


def load_dinov2(device: torch.device, side: int) -> Callable[[Pixels, Report], Array]:
    """A function from (C, H, W) bytes of each picture to its feature vector, seen at `side`."""
    from transformers import Dinov2Model
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    folder = download(MODEL, ["config.json", "model.safetensors"])
    with blame(f"{MODEL} cannot be loaded"):
        network = Dinov2Model.from_pretrained(folder).to(device).eval()
    mean, spread = (torch.tensor(each, device=device)[:, None, None] for each in (_MEAN, _SPREAD))

    def features(batch: Array) -> Array:
        x = torch.tensor(batch, device=device) / 255
        x = functional.interpolate(x, side, mode="bicubic", antialias=True)
        return network((x.clamp(0, 1) - mean) / spread).pooler_output.cpu().numpy()

    large = device.type == "cpu" and side == FULL_SIDE
    return partial(in_batches, features, size=_BATCH_IN_CACHE if large else _BATCH)
