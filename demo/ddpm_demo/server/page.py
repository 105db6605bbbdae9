"""The routes beside Gradio's: the page, what it is told of the models, and the health check."""

import html
import json
import mimetypes
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from ddpm_core.codecs.standardised import Standardised
from ddpm_core.sampling.settings import STRENGTH
from ddpm_demo.server.catalogue import (
    COMPARED_STEPS,
    COUNT,
    MAX_STEPS,
    MAX_UPLOAD_BYTES,
    MAX_UPLOAD_PIXELS,
    Catalogue,
    is_small,
    max_count,
    max_given_side,
    usual_plan,
)
from ddpm_demo.server.heading import Heading
from ddpm_demo.server.planning import USUAL_COMPARED_STEPS
from ddpm_inference.model.model import Model

UI = Path(__file__).parents[1] / "ui"
_SHRINK_OVER_BYTES = 1_000_000


class _Files(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        """A browser must ask each time, or it could mix the scripts of two versions."""
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


def describe(name: str, model: Model) -> dict[str, Any]:
    """All that the page needs to know of a model, so that choosing one needs no server."""
    spec, schedule = model.spec, model.spec.schedule
    uploads = spec.given.codec if spec.given else spec.codec
    t = np.arange(schedule.timesteps + 1)
    return {
        "name": name,
        "shape": spec.picture_shape,
        "small": is_small(spec.picture_shape),
        "stateShape": spec.state_shape,
        "given": spec.given and {"side": max_given_side(spec)},
        # An array cannot be read back from its colours, and a distilled model makes no guess.
        "editable": not (spec.fixed_steps or isinstance(spec.codec, Standardised)),
        "classes": [[spec.classes[label], spec.name_of(label)] for label in spec.learnt],
        "guidance": spec.guidance,
        "leastGuidance": spec.least_guidance,
        "strength": STRENGTH,
        "count": {"usual": COUNT, "most": max_count(spec)},
        "steps": {
            "usual": len(usual_plan(model).table),
            "most": min(MAX_STEPS, schedule.timesteps),
            "fixed": spec.fixed_steps,
        },
        "compared": {"usual": USUAL_COMPARED_STEPS, "offered": COMPARED_STEPS},
        "curve": {
            "signal": schedule.signal_scale(t).round(4).tolist(),
            "noise": schedule.noise_scale(t).round(4).tolist(),
        },
        "upload": {
            "bytes": MAX_UPLOAD_BYTES,
            "pixels": MAX_UPLOAD_PIXELS,
            # A browser keeps only eight bits of what it shrinks.
            "shrinkOver": _SHRINK_OVER_BYTES if uploads.dtype == "uint8" else MAX_UPLOAD_BYTES,
        },
    }


def markup(heading: Heading, script: str, config: dict[str, Any]) -> str:
    """The page, which starts `script` from the ui folder and tells it `config`."""
    return Template((UI / "index.html").read_text(encoding="utf-8")).substitute(
        title=html.escape(heading.title),
        lead=heading.lead,
        rest=heading.rest,
        script=script,
        # So that no class's name can close the script element.
        config=json.dumps(config).replace("<", r"\u003c"),
    )


def routes(catalogue: Catalogue, heading: Heading, hub: str | None) -> list[BaseRoute]:
    """`hub` is the site that frames the page on ZeroGPU, and knows each visitor's quota."""
    mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise
    models = [describe(name, pipeline.model) for name, pipeline in catalogue.pipelines.items()]
    page = markup(heading, "main.js", {"models": models, "hub": hub})
    health = {"status": "ok", "models": list(catalogue.pipelines)}
    return [
        Route("/", lambda _: HTMLResponse(page)),
        Route("/health", lambda _: JSONResponse(health)),
        Mount("/ui", _Files(directory=UI)),
    ]
