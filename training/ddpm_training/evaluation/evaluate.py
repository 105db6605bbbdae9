"""Scoring a model's samples beside real pictures that it has not seen."""

import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch

from ddpm_common.cores import usable_cores
from ddpm_core import limits
from ddpm_core.arrays import Array
from ddpm_core.codecs.codec import Codec
from ddpm_core.errors import check_whole, require
from ddpm_core.images.pixels import grid
from ddpm_core.progress import Report, log, silent
from ddpm_core.sampling.plan import Plan
from ddpm_core.sampling.settings import Settings
from ddpm_core.spec import Spec
from ddpm_inference import Pipeline
from ddpm_inference.output.provenance import plan_options
from ddpm_training.data.dataset import Pictures, read_pictures
from ddpm_training.data.sources.find import find_source
from ddpm_training.data.sources.source import Source
from ddpm_training.evaluation import copies, distances, features
from ddpm_training.evaluation.inception import PAPERS_COUNT, Inception, InceptionScores
from ddpm_training.evaluation.likelihood import AT_ONCE, bits_per_dimension
from ddpm_training.evaluation.real_size import RealPictures, judged_shape

COUNT, LIKELIHOOD_COUNT = 500, 64
NOTE = (
    "Distances are in DINOv2 features. They are not Inception FID and cannot be compared with it."
)
_MOST_COUNT, _FEWEST = 10_000, distances.NEIGHBOURS + 1


@dataclass(frozen=True)
class Scores:
    pictures: str
    count: int
    frechet: float
    kernel: float
    precision: float
    recall: float
    copies: float


@dataclass(frozen=True)
class Evaluation:
    about: dict[str, Any]
    scores: list[Scores]
    bits_per_dimension: float | None
    """On held-out pictures; None with none of those, and unless the model denoises bytes."""
    sheet: Array
    """Rows of a sample and its three nearest training pictures; those most like a copy first."""
    inception: InceptionScores | None = None

    def to_dict(self) -> dict[str, Any]:
        scores = [asdict(each) for each in self.scores]
        return self.about | {
            "scores": scores,
            "bits_per_dimension": self.bits_per_dimension,
            "inception": self.inception and asdict(self.inception),
            "note": NOTE,
        }


def evaluate(
    pipeline: Pipeline,
    data: str | Path,
    n: int = COUNT,
    *,
    inception: bool = False,
    likelihood_count: int = LIKELIHOOD_COUNT,
    report: Report = silent,
    **settings: Unpack[Settings],
) -> Evaluation:
    """Score `n` samples against the training split of `data`. `settings` are those of sampling.

    `inception` adds the papers' scores. The likelihood is of `likelihood_count` held-out pictures.
    """
    check_whole("the number of samples", n, _FEWEST, PAPERS_COUNT if inception else _MOST_COUNT)
    check_whole("the likelihood count", likelihood_count, 0, limits.COUNT)
    torch.set_num_threads(usable_cores())
    settings["seed"] = settings.get("seed") or 0
    plan, source, spec = pipeline.plan(n, **settings), find_source(data), pipeline.spec
    judged = judged_shape(source, spec.picture_shape)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    judge = Inception(device) if inception else None  # before sampling, in case it fails
    extract = features.load_dinov2(device, side := features.input_side(*judged[1:]))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        pictures = _as_shown(source, spec, Path(scratch), report)
        require(
            len(pictures.training) >= _FEWEST, f"{data} needs at least {_FEWEST} training pictures"
        )
        batches: list[Array] = []
        for batch in pipeline.batches(plan):
            batches.append(pipeline.codec.show(batch))
            report(sum(map(len, batches)) / n, "sampling")
        samples, random = np.concatenate(batches), np.random.default_rng(0)
        as_papers = None
        if judge:
            as_papers = judge.scores(samples, pictures.pixels[pictures.training], report)
        drawn, n = range(n), min(n, _MOST_COUNT)  # the other scores compare every pair
        samples = samples[:n]

        def features_of(chosen: Array) -> Array:
            if judged == spec.picture_shape:
                return extract(pictures.pixels[chosen], report)
            assert pictures.origins is not None
            return extract(
                RealPictures(source, pictures.origins[chosen], spec.codec, judged), report
            )

        held_out = random.permutation(pictures.held_out)
        unseen = held_out[:n]
        real = pictures.pixels[unseen]
        reference = features_of(random.permutation(pictures.training)[: max(n, 2000)])

        def score(name: str, seen: Array, apart: Array) -> Scores:
            return Scores(
                name,
                len(seen),
                distances.frechet_distance(seen, reference),
                distances.kernel_distance(seen, reference),
                *distances.precision_and_recall(seen, reference[: len(seen)]),
                float(copies.copied(apart).mean()),
            )

        seen, (neighbours, apart) = extract(samples, report), copies.nearest(samples, pictures)
        scores = [score("samples", seen, apart)]
        if len(real) >= _FEWEST:
            if len(real) < n:  # every score depends on the count
                scores.append(score("samples", seen[: len(real)], apart[: len(real)]))
            scores.append(
                score("real, held out", features_of(unseen), copies.nearest(real, pictures)[1])
            )
        some = pictures.pixels[held_out[:likelihood_count]]
        bits = _bits(pipeline, plan, some, report)
        about = {
            "model": pipeline.model.name,
            "settings": plan_options(plan, drawn),
            "features": f"{features.MODEL} at {side} px",
            "real_size": judged[1:],
            "reference_pictures": len(reference),
            "likelihood_pictures": 0 if bits is None else len(some),
        }
        sheet = _sheet(samples, pictures, neighbours, apart)
        return Evaluation(about, scores, bits, sheet, as_papers)


def _bits(pipeline: Pipeline, plan: Plan, pixels: Array, report: Report) -> float | None:
    """Under the plan's clipping and variance, if the model has such a bound."""
    spec = replace(plan.spec, clip=bool(plan.settings["clip"]))
    of_bytes = spec.codec.dtype == "uint8" and spec.state_shape == spec.picture_shape
    if not (len(pixels) and of_bytes) or spec.fixed_steps:
        return None
    if spec.needs_class:
        log.info('bits per dimension are left out, since the model has no answer for "no class"')
        return None
    if spec.prediction == "x0":
        log.info("the model predicts x_0, which makes its bits per dimension a very loose bound")
    network = pipeline.engine.network(min(len(pixels), AT_ONCE))
    return bits_per_dimension(network, spec, pixels, report, plan.settings.get("variance"))


def _as_shown(source: Source, spec: Spec, scratch: Path, report: Report) -> Pictures:
    """The data as bytes, split as the model's training split it."""
    if spec.held_out is None and source.test_split is None:
        log.info("the model does not say which pictures it held out, so none is scored as unseen")
    pictures = read_pictures(
        source,
        spec.picture_shape,
        scratch,
        held_out_share=spec.held_out or 0,
        codec=spec.codec,
        report=report,
    )
    return replace(pictures, pixels=spec.codec.show(pictures.pixels), codec=Codec())


def _sheet(samples: Array, pictures: Pictures, neighbours: Array, apart: Array) -> Array:
    shown = np.argsort(apart[:, 0] / (np.median(apart, axis=1) + 1e-9))[:36]
    strips = [
        grid(np.concatenate([samples[[i]], pictures.pixels[neighbours[i, :3]]]), 4) for i in shown
    ]
    return grid(np.stack(strips), 3, gap=8)
