"""The settings and the ddpm-infer command that make pictures again."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ddpm_core.sampling.plan import Plan
from ddpm_inference.model.file import BUNDLED
from ddpm_inference.model.model import Model

Options = Mapping[str, Any]
"""By their names on the command line. Under `model` is how the model was named."""
_REPEATED = "class"
"""The one option that is given again for each of its values."""


def recorded_paths(paths: Sequence[str]) -> list[str]:
    """Files as a command in this folder names them, without giving away where this folder is.

    Of an absolute path that leads elsewhere, only as much is kept as tells it from the others.
    """

    def recorded(path: Path) -> str:
        if path.is_relative_to(Path.cwd()):
            path = path.relative_to(Path.cwd())
        elif path.is_absolute():
            others = [each.parts for each in map(Path, paths) if each != path]
            kept = 1
            while any(parts[-kept:] == path.parts[-kept:] for parts in others):
                kept += 1
            path = Path(*path.parts[-kept:])
        # These would be taken for a seed or an option.
        return f".{os.sep}" * (str(path).isdecimal() or str(path).startswith("-")) + str(path)

    return [recorded(Path(path)) for path in paths]


def command_line(model: Model, options: Options) -> str:
    """The command for these options, quoted for a POSIX shell."""
    words = ["ddpm-infer"]
    if model.path != BUNDLED:
        name = Path(model.name).stem if model.is_bundled else options.get("model", model.name)
        words += recorded_paths([name])
    for name, value in options.items():
        flag = "-n" if name == "n" else f"--{name}"
        values = list(map(str, value if isinstance(value, list) else [value]))
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{name}")
        elif name == _REPEATED:
            words += [word for each in values for word in (flag, each)]
        elif name != "model":
            words += [flag, *values]
    return shlex.join(words)


def plan_options(plan: Plan, rows: range) -> dict[str, Any]:
    """The options for some of a plan's pictures, with every default spelled out."""
    options = {"n": len(rows), **plan.settings, "seed": plan.seed + rows.start}
    # In an interpolation between seeds, both classes follow from the seeds.
    if plan.towards is None and (len(rows) == 1 or plan.classes):
        labels = plan.labels(rows[: len(plan.classes) or 1])
        if labels is not None and plan.spec.no_class not in labels:
            names = [plan.spec.name_of(label) for label in labels]
            options[_REPEATED] = names if len(names) > 1 else names[0]
    return options


def record(model: Model, options: Options, **notes: Any) -> dict[str, Any]:
    """What a file says of itself."""
    named = {"model": model.name, "model_id": model.identity}
    return named | dict(options) | named | notes | {"command": command_line(model, options)}


def picture_record(model: Model, plan: Plan, rows: range, inputs: Options) -> dict[str, Any]:
    """For some of a plan's pictures. `inputs` are the options that named its files or ends."""
    if plan.noise is None or len(rows) == plan.count:
        return record(model, plan_options(plan, rows) | dict(inputs))
    return record(model, plan_options(plan, range(plan.count)) | dict(inputs), index=rows.start)
