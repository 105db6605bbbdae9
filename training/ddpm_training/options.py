"""What a user can ask of training. What is left out is chosen from the data, device and time."""

import os
import re
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from ddpm_core import limits
from ddpm_core.codecs.given import PairTask
from ddpm_core.diffusion.prediction import Prediction
from ddpm_core.diffusion.schedule import ScheduleKind
from ddpm_core.errors import blame, check_whole, require
from ddpm_core.images.planes import Order
from ddpm_core.options import CheckedOptions, Option
from ddpm_training.recipe import Descent, Recipe

Preset = Literal["auto", "paper"]
_FIXED_BY_A_MODEL = (
    "latent",
    "autoencoder",
    "timesteps",
    "schedule",
    "beta",
    "prediction",
    "widths",
    "blocks",
    "attention",
    "patch",
)


def _numbers(text: str, pattern: str, advice: str) -> tuple[int, ...]:
    require(re.fullmatch(pattern, text.strip().lower()), f"{advice}, not {text!r}")
    return tuple(map(int, re.findall(r"\d+", text)))


def _size(text: str) -> tuple[int, int]:
    sides = _numbers(text, r"\d+( ?[x×] ?\d+)?", "--size takes N or HxW")
    return sides[0], sides[-1]


def _widths(text: str) -> tuple[int, ...]:
    return _numbers(text, r"\d+(, ?\d+)*", "--widths takes numbers such as 32,64")


def _levels(text: str) -> tuple[int, ...]:
    return _numbers(text, r"\d+(, ?\d+)*|none", "--attention takes levels such as 1,2")


@dataclass(frozen=True, kw_only=True)
class Options(Recipe):
    """What decides the result. A run resumes only under the options that it began with."""

    preset: Annotated[Preset, Option("paper: Ho et al. 2020, exactly.")] = "auto"
    start_from: Annotated[
        str | None, Option("Fine-tune a run or a diffusers model.", flags=("--from",))
    ] = None
    size: Annotated[
        tuple[int, int] | None,
        Option("N or HxW. Pictures are cropped, never stretched.", parse=_size),
    ] = None
    alpha: Annotated[bool, Option("Learn transparency too.", flags=("--alpha",))] = False
    value_range: Annotated[
        tuple[float, float] | None,
        Option("Black and white of deep pictures. Default: from the set.", flags=("--range",)),
    ] = None
    palette: Annotated[
        bool | None, Option("Keep to the data's few colours and hard alpha, if it has those.")
    ] = None
    task: Annotated[
        PairTask | None, Option("Learn to answer a given picture, from pairs made of the data.")
    ] = None
    channels_at: Annotated[
        Order | None, Option("Where arrays have their channels, if their shape leaves that open.")
    ] = None
    latent: Annotated[
        bool | None, Option("Learn an autoencoder's latents. Default: for large photos.")
    ] = None
    autoencoder: Annotated[
        str | None, Option("A diffusers folder or Hub id. Default: the bundled one.")
    ] = None
    classes: Annotated[bool | None, Option("Learn subfolders or labels as classes.")] = None
    timesteps: Annotated[
        int | None, Option("T. Without --beta, β is scaled to suit.", (2, limits.TIMESTEPS))
    ] = None
    schedule: Annotated[ScheduleKind | None, Option("How β grows with t.")] = None
    beta: Annotated[tuple[float, float] | None, Option("The first and last β.")] = None
    prediction: Annotated[Prediction | None, Option("What the network predicts.")] = None
    widths: Annotated[
        tuple[int, ...] | None, Option("Channels at each level, such as 32,64.", parse=_widths)
    ] = None
    blocks: Annotated[int | None, Option("Residual blocks in a level.")] = None
    attention: Annotated[
        tuple[int, ...] | None,
        Option("Levels with attention, such as 1,2, or none.", parse=_levels),
    ] = None
    patch: Annotated[int | None, Option("Side of the squares seen as one position.", (1, 16))] = (
        None
    )
    dropout: Annotated[float | None, Option("Inside residual blocks.")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._make_plain()
        require(len(self.size or "hw") == 2, f"size must be a height and a width, not {self.size}")
        for side in self.size or ():
            check_whole("size", side, 4, limits.SIDE)
        require(
            not (self.beta and self.schedule == "cosine"), "the cosine schedule takes no --beta"
        )
        low, high = self.value_range or (0, 1)
        require(low < high, "--range takes the lowest value and then the highest")
        require(self.latent is not False or not self.autoencoder, "--autoencoder needs --latent")
        require(
            not (self.alpha and (self.latent or self.autoencoder)),
            "an autoencoder has no alpha channel; leave out --alpha, or use --no-latent",
        )
        for name in _FIXED_BY_A_MODEL if self.start_from else ():
            require(getattr(self, name) is None, f"--{name} is fixed by the model in --from")

    def _make_plain(self) -> None:
        """Checkpoints store these as JSON, which takes no paths or arrays."""
        given: dict[str, Any] = self.given_for(self)
        if isinstance(given.get("size"), Integral):
            given["size"] = [self.size] * 2
        for name, value in given.items():
            if isinstance(value, Path):
                object.__setattr__(self, name, os.fspath(value))
            elif name in ("size", "value_range", "beta", "widths", "attention"):
                with blame(f"{name} must be a sequence of numbers"):
                    object.__setattr__(self, name, tuple(np.asarray(value).tolist()))


@dataclass(frozen=True, kw_only=True)
class DistillationOptions(Descent):
    guidance: Annotated[
        float | None, Option("To fold in. Default: the teacher's.", (0, limits.GUIDANCE))
    ] = None


@dataclass(frozen=True)
class Budget(CheckedOptions):
    """How long to train, in total over all the sessions of a run."""

    minutes: Annotated[
        float | None, Option("Total time, from the command's start.", (0.001, 1e7))
    ] = None
    steps: Annotated[
        int | None, Option("Total optimiser steps, instead of --minutes.", (1, 10**10))
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.minutes is None or self.steps is None, "give --minutes or --steps, not both")

    def __bool__(self) -> bool:
        return bool(self.minutes or self.steps)

    def __str__(self) -> str:
        return f"{self.minutes:g} minutes" if self.minutes else f"{self.steps:,} steps"

    def used(self, step: int, seconds: float) -> float:
        """The share that has been spent."""
        return step / self.steps if self.steps else seconds / 60 / (self.minutes or 1)


DEFAULT_BUDGETS = {"auto": Budget(minutes=10), "paper": Budget(steps=800_000)}


@dataclass(frozen=True)
class Machine(CheckedOptions):
    """How to compute. It may change between the sessions of a run."""

    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], Option("Where to compute.")] = "auto"
    precision: Annotated[
        Literal["auto", "bf16", "fp16", "fp32"], Option("auto: the fastest for the device.")
    ] = "auto"
    accumulate: Annotated[
        int, Option("Cut each batch into this many pieces, to fit memory.", (1, limits.BATCH_SIZE))
    ] = 1
    compile: Annotated[bool | None, Option("Use torch.compile. Default: on long GPU runs.")] = None
