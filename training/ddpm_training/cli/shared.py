"""The options that ddpm-train and ddpm-distill share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Out = Annotated[Path, Option("-o", "--out", help="The run folder. The same command again resumes.")]
Minutes = Annotated[float | None, Option(help="Total time, from the command's start.")]
Steps = Annotated[int | None, Option(help="Total optimiser steps, instead of --minutes.")]
Seed = Annotated[int | None, Option(help="Seeds the weights, the batches and the noise.")]
BatchSize = Annotated[int | None, Option(help="Pictures in a step, over all processes.")]
LearningRate = Annotated[float | None, Option("--learning-rate", "--lr", help="The peak rate.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to compute.")]
Precision = Annotated[
    Literal["auto", "bf16", "fp32"], Option(help="auto: bf16 where it is native.")
]
Accumulate = Annotated[int, Option(help="Cut each batch into this many pieces, to fit in memory.")]
Compile = Annotated[bool | None, Option(help="Use torch.compile. Default: on long GPU runs.")]
