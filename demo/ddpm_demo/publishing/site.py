"""Staging a static site, which samples on the visitor's device and needs only a file server."""

import json
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from ddpm_core.arrays import Array
from ddpm_core.errors import blame, require
from ddpm_core.sampling.plan import Plan
from ddpm_core.sampling.resolution import resolve
from ddpm_core.sampling.settings import Settings
from ddpm_demo.publishing import runtime
from ddpm_demo.publishing.sketch import sketching
from ddpm_demo.server import page
from ddpm_demo.server.catalogue import MAX_SEED, by_name, usual_plan
from ddpm_demo.server.heading import Heading
from ddpm_inference import Pipeline
from ddpm_inference.model.model import Model
from ddpm_inference.output.provenance import command_line
from ddpm_inference.standalone.graphs import screen_file, step_file
from ddpm_inference.standalone.step import Stepper, copies

MAX_STEPS = 50
"""A visitor downloads the table of every sampler at every number of steps up to this."""
_VISITORS = ("seed", "guidance")
"""The settings that the page adds to a table's command."""
_PROBED = 256


def _listed(values: Array) -> Any:
    """With only the digits that float32 needs."""
    return values.astype(np.float32).astype(str).astype(float).tolist()


def _general_plans(model: Model, most: int) -> dict[str, dict[int | str, Plan]]:
    """By the page's name for a sampler, and by steps. Any guidance above 1 has the same copies."""
    spec, guided = model.spec, Settings(guidance=None if model.spec.guidance is None else 2)
    if spec.fixed_steps:
        return {"best": {each: resolve(spec, {"steps": each}) for each in spec.fixed_steps}}
    # The step's graph scales its noise by one number, so the variance must be a fixed one.
    fixed = "posterior" if spec.variance == "learned" else None
    samplers: dict[str, Any] = {
        "best": guided,
        "ddim": guided | {"sampler": "ddim"},
        "ddpm": {**guided, "sampler": "ddpm", "variance": fixed},
    }
    plans: dict[str, dict[int | str, Plan]] = {
        name: {steps: resolve(spec, settings | {"steps": steps}) for steps in range(1, most + 1)}
        for name, settings in samplers.items()
    }
    plans["ddpm"]["all"] = resolve(spec, samplers["ddpm"])
    return plans


def _fitted_plans(model: Model) -> list[Plan]:
    """Those that "best" stands for, each at its own guidance."""
    asked = (Settings(steps=len(each.table), guidance=each.guidance) for each in model.fitted)
    plans = (resolve(model.spec, each, fitted=model.fitted) for each in asked)
    return list({id(each.table): each for each in plans if each.table.name == "fitted"}.values())


def _files(model: Model, most_steps: int) -> dict[str, bytes]:
    spec, screen = model.spec, screen_file(model)
    require(not spec.given, "it answers a given picture, which only the served demo does")
    pipeline = Pipeline(model, "cpu")
    general, fitted = _general_plans(model, most_steps), _fitted_plans(model)
    every = [*fitted, *(plan for plans in general.values() for plan in plans.values())]
    stepper = Stepper.for_tables(model, [plan.table for plan in every], spec.guidance is not None)

    def table(plan: Plan) -> dict[str, Any]:
        fixed = {name: each for name, each in plan.settings.items() if name not in _VISITORS}
        return {
            "command": command_line(model, fixed),
            "sampler": plan.table.name,
            "t": plan.table.t[1:].round(2).tolist(),
            "noisy": (plan.table.noise != 0).astype(int).tolist(),
            "copies": copies(plan).tolist(),
            "numbers": _listed(stepper.numbers(plan)),
        }

    plans = {
        "tables": {
            name: {steps: table(plan) for steps, plan in each.items()}
            for name, each in general.items()
        },
        "fitted": [
            {
                "steps": len(each.table),
                "guidance": each.settings.get("guidance"),
                "table": table(each),
            }
            for each in fitted
        ],
        "memory": stepper.memory,
        "mostSeed": MAX_SEED,
        "classes": [
            {"name": (name := spec.name_of(label)), "quoted": shlex.quote(name), "count": count}
            for label, count in enumerate(spec.class_counts)
        ],
        "record": {"model": model.name, "model_id": model.identity},
        "probe": _listed(next(pipeline.denoise(1, seed=0)).x0.ravel()[:_PROBED]),
    }
    return {
        "plans.json": json.dumps(plans, separators=(",", ":")).encode(),
        "step.onnx": step_file(stepper, usual_plan(model)),
        "screen.onnx": screen,
        "sketch.onnx": screen_file(sketching(pipeline)),
    }


def _write_model(name: str, model: Model, site: Path, folder: str) -> dict[str, Any]:
    """Returns what the page is told of it."""
    described = page.describe(name, model)
    described["files"] = []
    steps = described["steps"]
    steps["most"] = max(min(steps["most"], MAX_STEPS), steps["usual"])
    with blame(f"{model.name} cannot run in a browser"):
        files = _files(model, steps["most"])
    (site / folder).mkdir(parents=True)
    for file, content in files.items():
        (site / folder / file).write_bytes(content)
        # The query keeps a cache from answering with an earlier staging's file.
        digest = runtime.integrity(content)
        url = f"{folder}/{file}?{quote(digest[-12:])}"
        described["files"].append({"url": url, "bytes": len(content), "integrity": digest})
    return described


def write_site(models: Sequence[Model], site: Path, heading: Heading, copy_runtime: bool) -> None:
    """With `copy_runtime`, the page calls no other site."""
    described = [
        _write_model(name, model, site, f"models/{index}")
        for index, (name, model) in enumerate(by_name(models).items())
    ]
    if copy_runtime:
        runtime.copy(site)
    shutil.copytree(page.UI, site / page.UI.name)
    config = {"models": described, "runtime": runtime.builds(copy_runtime)}
    (site / "index.html").write_text(page.markup(heading, "browser/main.js", config), "utf-8")
    (site / ".nojekyll").touch()  # GitHub Pages then serves the files as they are
