"""ddpm-infer."""

from collections.abc import Collection, Mapping
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ddpm_common.console import progress_bar
from ddpm_core.errors import require
from ddpm_core.sampling.resolution import random_seed
from ddpm_inference.backends.devices import examine
from ddpm_inference.cli import tasks
from ddpm_inference.cli.answers import write_answers
from ddpm_inference.output.provenance import recorded_paths
from ddpm_inference.pipeline import SEQUENCE_COUNT, Pipeline
from ddpm_inference.request import Request

_DETERMINISTIC = {"seed", "sampler", "steps", "clip", "class_", "guidance"}
_TAKEN_WITH = {
    "invert": {*_DETERMINISTIC, "image"},
    "forward": {"image", "n", "seed", "animation"},
    "interpolate": {*_DETERMINISTIC, "n", "animation", "batch_size"},
    "given": {*_DETERMINISTIC, "eta", "variance", "n", "noise", "mean", "batch_size"},
}
"""The options that go with each mode other than sampling."""


def _check_combination(given: Collection[str]) -> None:
    for mode in filter(given.__contains__, _TAKEN_WITH):
        extra = [name for name in given if name not in {mode, *_TAKEN_WITH[mode]}]
        flags = ", ".join(f"--{name.rstrip('_').replace('_', '-')}" for name in extra)
        require(not extra, f"--{mode} cannot be combined with {flags}")
        require("image" in given or "image" not in _TAKEN_WITH[mode], f"--{mode} needs an --image")
    require("given" in given or "mean" not in given, "--mean needs a --given picture")


def _seed_or_file(end: str) -> int | str:
    if not end.isdecimal():
        return end
    require(
        not Path(end).is_file(),
        f"{end} could be a seed or the file of that name; write ./{end} for the file, "
        "or run in another folder for the seed",
    )
    return int(end)


def _recorded(files: Mapping[str, Any]) -> dict[str, Any]:
    named = {name: path for name, path in files.items() if path}
    return dict(zip(named, recorded_paths(list(named.values())), strict=True))


def command(
    model: Annotated[
        str | None,
        Argument(help="An .onnx file, a Hub id, flowers, or fashion-mnist (the default)."),
    ] = None,
    *,
    n: Annotated[
        int | None, Option("-n", "--n", help="How many pictures. Default: one for each --class.")
    ] = None,
    to: tasks.Destination,
    request: Request,
    mean: Annotated[
        bool, Option("--mean", help="Write the mean and the spread of -n answers (default 8).")
    ] = False,
    invert: Annotated[
        bool, Option("--invert", help="Write the image's noise to a .npy file.")
    ] = False,
    forward: Annotated[
        bool, Option("--forward", help="Show the image turning into noise.")
    ] = False,
    interpolate: Annotated[
        tuple[str, str] | None, Option(help="Two seeds or two pictures.")
    ] = None,
    batch_size: Annotated[int | None, Option(help="Default: what suits the device.")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or webgpu.")] = "auto",
    precision: Annotated[str, Option(help="auto (fp16 on CUDA), fp16 or fp32.")] = "auto",
    doctor: Annotated[
        bool, Option("--doctor", help="Print what was found of GPUs, and exit.")
    ] = False,
    version: Annotated[bool, Option("--version", help="Print the version, and exit.")] = False,
) -> None:
    """Draw or edit pictures with a diffusion model."""
    if doctor or version:
        print("\n".join(examine()) if doctor else f"ddpm-onnx {metadata.version('ddpm-onnx')}")
        return
    modes = {
        "mean": mean or None,
        "invert": invert or None,
        "forward": forward or None,
        "interpolate": interpolate,
    }
    given = {"n": n, "animation": to.animation, "batch_size": batch_size, **request, **modes}
    _check_combination([name for name, value in given.items() if value is not None])

    pipeline = Pipeline.load(model, device, precision)
    inputs = _recorded(
        {"model": model} | {key: given.get(key) for key in ("noise", "image", "mask")}
    )
    length = SEQUENCE_COUNT if n is None else n
    settings: Any = {name: value for name, value in request.items() if name != "image"}
    with progress_bar() as report:
        if invert:
            tasks.write_inversion(pipeline, str(request["image"]), to, settings, report)
        elif forward:
            seed = settings.get("seed", random_seed())
            tasks.write_forward(pipeline, str(request["image"]), length, seed, to, inputs)
        elif "given" in request:
            write_answers(pipeline, n, request, mean, to, inputs, batch_size, report)
        elif interpolate:
            first, last = ends = list(map(_seed_or_file, interpolate))
            to.check(pipeline, length)  # inverting two pictures takes a while
            plan = pipeline.plan_interpolation(first, last, length, **settings)
            inputs["interpolate"] = ends if isinstance(first, int) else recorded_paths(interpolate)
            tasks.write_plan(pipeline, plan, to, inputs, batch_size, report)
        else:
            tasks.write_plan(pipeline, pipeline.plan(n, **request), to, inputs, batch_size, report)
