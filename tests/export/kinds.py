"""A small model for each codec and each way of taking a step."""

from dataclasses import replace
from functools import cache

import torch

from ddpm_core.codecs.given import Given
from ddpm_core.codecs.labels import Labels
from ddpm_core.codecs.latents import Latents
from ddpm_core.codecs.measurements import Measurements
from ddpm_core.codecs.sprites import Sprites
from ddpm_core.codecs.standardised import Standardised
from ddpm_export.trace import traced_model
from ddpm_training.autoencoders.autoencoder import Autoencoder
from ddpm_training.distillation.objective import student_spec
from tests.support import CLASSES, random_unet

_PLAIN = replace(CLASSES, classes=(), class_counts=(), guidance=None)
_FIELDS = Standardised((-3.0, 1e6), (40.0, 0.01), (-200, 200), dtype="float64")
_MIXING = ((0.9, 0.1, 0.0, 0.05), (0.0, 0.8, 0.1, 0.0), (0.2, 0.0, 0.7, -0.1))
SPECS = {
    "guided": CLASSES,
    "learned variance": replace(CLASSES, variance="learned"),
    "distilled": student_spec(CLASSES),
    "deep": replace(_PLAIN, channels=1, codec=Measurements(-900, 3550, dtype="int16")),
    "arrays": replace(_PLAIN, channels=2, clip=False, codec=_FIELDS),
    "labels": replace(_PLAIN, codec=Labels(((0, 0, 0), (200, 10, 0), (9, 90, 255)))),
    "sprites": replace(
        _PLAIN, channels=4, codec=Sprites(True, ((0, 0, 0), (200, 90, 0), (90, 160, 255)))
    ),
    "own colours": replace(_PLAIN, codec=Sprites(colours=5)),
    "latents": replace(
        CLASSES,
        channels=4,
        clip=False,
        guided_levels=(0.5, 8.0),
        codec=Latents(2, (0.1, -0.2, 0.3, 0.0), 0.7, colours=1, margin=(1, 0)),
    ),
    "autoguided": replace(_PLAIN, autoguided=True, guidance=2.5),
    "autoguided classes": replace(CLASSES, autoguided=True, guided_levels=(0.5, 8.0)),
    "upscaler": replace(
        CLASSES, clip=False, given=Given(3, task="upscale2", linear=_MIXING, residual=0.2)
    ),
    "masks": replace(
        _PLAIN,
        channels=1,
        codec=Labels(((0,), (255,))),
        given=Given(1, Labels(((0,), (7,), (255,)))),
    ),
}


@cache
def model(kind, **changes):
    spec = replace(SPECS[kind], **changes)
    modules = {"denoiser": random_unet(spec).for_sampling()}
    if kind == "latents":
        half = {"widths": [8], "blocks": [1]}
        torch.manual_seed(0)
        coder = Autoencoder({"kind": "small", "channels": 4, "encoder": half, "decoder": half})
        modules |= coder.half().float().requires_grad_(False).named_children()
    return traced_model(f"{kind}.onnx", spec, modules)
