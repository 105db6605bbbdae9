"""The models on offer, and the limits on what a visitor may ask of them."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ddpm_core.arrays import Shape
from ddpm_core.errors import check_choice
from ddpm_core.sampling.plan import Plan
from ddpm_core.sampling.resolution import resolve
from ddpm_core.spec import Spec
from ddpm_inference import Pipeline
from ddpm_inference.model.file import read_model
from ddpm_inference.model.model import BUNDLED_FOLDER, Model

COUNT = 4
"""Pictures in a run, unless the visitor chooses."""
MAX_SECONDS = 180
"""A run is stopped after this long."""
MAX_SEED = 2**31
MAX_STEPS = 100
"""The paper's loop may still take all T."""
COMPARED_STEPS = (2, 3, 5, 10, 20, 50, 200)
"""The step counts that the page offers for a comparison."""
MAX_UPLOAD_BYTES = 12_000_000
MAX_UPLOAD_PIXELS = 64_000_000
MAX_ANSWER_SIDE = 512
MAX_RUNNING, MAX_QUEUE = 2, 16
LOOPBACK = "127.0.0.1"
"""Unless the owner says otherwise, only this machine can visit."""


def is_small(shape: Shape) -> bool:
    return math.prod(shape[1:]) <= 64**2


def max_count(spec: Spec) -> int:
    return 16 if is_small(spec.picture_shape) else COUNT


def max_given_side(spec: Spec) -> int:
    """The height and width that a given picture may have. One tile is always allowed."""
    assert spec.given
    return max(MAX_ANSWER_SIDE, spec.height, spec.width) // spec.given.factor


def usual_plan(model: Model) -> Plan:
    """With every default and, for a model of pairs, a blank tile to answer."""
    spec = model.spec
    if not spec.given:
        return resolve(spec, {}, COUNT, fitted=model.fitted)
    blank = np.zeros((1, spec.given.network_channels, spec.height, spec.width), np.float32)
    return resolve(spec, {}, fitted=model.fitted, given=blank)


def bundled_models(folder: Path = BUNDLED_FOLDER) -> list[Model]:
    """Those in colour come first, since the page opens on the first."""
    models = map(read_model, sorted(folder.glob("*.onnx")))
    return sorted(models, key=lambda model: model.spec.picture_shape[0] < 3)


def display_name(model: Model) -> str:
    return model.name.removesuffix(".onnx")


def by_name(models: Sequence[Model]) -> dict[str, Model]:
    """Under the names that a visitor sees, which all differ."""
    named: dict[str, Model] = {}
    for number, model in enumerate(models, 1):
        name = display_name(model)
        named[f"{name} ({number})" if name in named else name] = model
    return named


class Catalogue:
    """Visitors name a model only by its key here, never by a path."""

    def __init__(self, models: Sequence[Model], device: str) -> None:
        self.pipelines = {name: Pipeline(model, device) for name, model in by_name(models).items()}

    def find(self, name: str | None) -> tuple[str, Pipeline]:
        """With no name, the first model."""
        name = next(iter(self.pipelines)) if name is None else name
        check_choice("model", name, self.pipelines)
        return name, self.pipelines[name]
