"""Scoring a model's answers against the true ones, beside the trivial answer."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ddpm_core.arrays import Array
from ddpm_core.codecs.codec import Codec
from ddpm_core.codecs.given import Given
from ddpm_core.codecs.labels import Labels
from ddpm_core.errors import check_whole, require
from ddpm_core.images.pixels import grid, psnr
from ddpm_core.progress import Report, log, silent
from ddpm_core.sampling.answers import mean_and_deviation
from ddpm_core.sampling.resolution import resolve
from ddpm_core.sampling.settings import Settings
from ddpm_inference import Pipeline
from ddpm_inference.output.provenance import plan_options
from ddpm_training.data.pairs import Pairs, read_pairs
from ddpm_training.data.sources.find import Data, find_source
from ddpm_training.data.sources.paired import matched
from ddpm_training.data.sources.source import Source
from ddpm_training.evaluation import fidelity

SAMPLES = 8
_MOST_PAIRS, _SHOWN, _SHOWN_SIDE, _COMPARED_PIXELS = 100, 8, 192, 20_000


@dataclass(frozen=True)
class PairEvaluation:
    about: dict[str, Any]
    scores: dict[str, dict[str, float]]
    """For the trivial answer, one sample and the mean: each measure's mean over the pairs."""
    spread_and_error: float
    """Their rank correlation, pixel by pixel."""
    sheet: Array
    """Rows of the given picture, a sample, the mean, the truth and the spread."""

    def to_dict(self) -> dict[str, Any]:
        return self.about | {"scores": self.scores, "spread_and_error": self.spread_and_error}


def evaluate_pairs(
    pipeline: Pipeline,
    data: Data,
    given: Data | None = None,
    n: int = SAMPLES,
    *,
    report: Report = silent,
    **settings: Unpack[Settings],
) -> PairEvaluation:
    """On pairs that the model was not trained on, with `n` samples for each."""
    spec, codec, own = pipeline.spec, pipeline.codec, pipeline.spec.given
    require(own, "this model was not trained on pairs; leave out --given")
    assert own
    require(given is not None or own.task, "name the pictures that these answer with --given")
    require(
        given is None or not own.task,
        f"this model makes its own pairs to {own.task}; leave out --given",
    )
    check_whole("the number of samples", n, 2, 1000)
    settings["seed"] = settings.get("seed") or 0
    source = find_source(data)
    inputs = None if given is None else matched(source, find_source(given))
    trivial = "bicubic" if own.factor > 1 else "grey" if own.task else "linear map"
    rows: list[dict[str, dict[str, float]]] = []
    strips: list[Array] = []
    spreads, errors = [], []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        pairs = read_pairs(source, inputs, Path(scratch), spec, spec.held_out or 0, None, report)
        chosen = _unseen(source, pairs, own)[:_MOST_PAIRS]
        measure = _measure(codec, [pairs.targets.pixels[index][None] for index in chosen])
        for index in chosen:
            report(len(rows) / len(chosen), "answering")
            truth, told = _encoded(pairs, index, codec, own)
            plan = resolve(spec, settings, n, fitted=pipeline.model.fitted, given=told)
            samples = np.concatenate(list(pipeline.answers(replace(plan, antithetic=True))))
            mean, deviation = mean_and_deviation([samples.copy()], codec)
            # An imported model has no trivial answer.
            answers = {trivial: own.trivial(told)} if own.linear else {}
            answers |= {"one sample": samples[:1], f"mean of {n}": mean}
            rows.append({name: measure(each, truth) for name, each in answers.items()})
            every = max(1, truth[0, 0].size // _COMPARED_PIXELS)
            spreads.append(deviation.mean(1).ravel()[::every])
            errors.append(np.abs(mean - truth).mean(1).ravel()[::every])
            if len(strips) < _SHOWN:
                strips.append(_strip(own, told, codec, [samples[:1], mean, truth], deviation))
    scores = {
        name: {key: float(np.mean([row[name][key] for row in rows])) for key in measures}
        for name, measures in rows[0].items()
    }
    about = {
        "model": pipeline.model.name,
        "settings": plan_options(plan, range(n)),
        "pairs": len(rows),
    }
    agreement = fidelity.rank_correlation(np.concatenate(spreads), np.concatenate(errors))
    side = np.min([each.shape[2:] for each in strips], axis=0)
    sheet = grid(np.concatenate([each[..., : side[0], : side[1]] for each in strips]), 5)
    return PairEvaluation(about, scores, agreement, sheet)


def _unseen(source: Source, pairs: Pairs, given: Given) -> Array:
    """The held-out pairs of the set that the model learnt from, or all of any other."""
    learnt = source.tickets is None or np.isin(source.tickets, given.learnt).any()
    if not learnt and source.test_split is None:
        return np.arange(len(pairs.targets.labels))
    require(
        len(pairs.targets.held_out),
        f"the model learnt from all of {source.location}; give pairs that it has not seen",
    )
    log.info(f"scoring the {len(pairs.targets.held_out):,} pairs that training held out")
    return pairs.targets.held_out


def _encoded(pairs: Pairs, index: int, codec: Codec, given: Given) -> tuple[Array, Array]:
    """The true values and the given picture. Upscaling needs sides that its factor divides."""
    picture = pairs.targets.pixels[index]
    height, width = (side - side % given.factor for side in picture.shape[1:])
    truth = codec.encode(picture[None, :, :height, :width])
    return truth, given.encode(
        pairs.inputs.pixels[index][None] if pairs.inputs else given.made_from(truth)
    )


def _measure(codec: Codec, truths: list[Array]) -> Callable[[Array, Array], dict[str, float]]:
    """Answers are judged as they would be written. A label map's commonest label is not scored."""
    if isinstance(codec, Labels):
        counts = sum(
            np.bincount(codec.indices(each).ravel(), minlength=len(codec.values)) for each in truths
        )

        def overlap(values: Array, truth: Array) -> dict[str, float]:
            found, true = (codec.indices(codec.decode(each)) for each in (values, truth))
            return {"Dice": fidelity.dice(found, true, int(np.argmax(counts)))}

        return overlap

    def closeness(values: Array, truth: Array) -> dict[str, float]:
        written = codec.encode(codec.finished(values))
        return {"PSNR": float(psnr(written, truth)[0]), "SSIM": fidelity.ssim(written, truth)}

    return closeness


def _strip(
    given: Given, told: Array, codec: Codec, answers: list[Array], deviation: Array
) -> Array:
    """The middle of each picture, in RGB. The spread is white where it is largest."""
    spread = deviation.mean(1, keepdims=True)
    shown = [
        given.codec.show(given.codec.decode(told)),
        *(codec.show(codec.finished(each)) for each in answers),
        np.rint(255 * spread / max(spread.max(), 1e-9)).astype(np.uint8),
    ]
    top, left = (max(0, (side - _SHOWN_SIDE) // 2) for side in told.shape[2:])
    strip = np.concatenate([each.repeat(3 // each.shape[1], 1) for each in shown])
    return strip[..., top : top + _SHOWN_SIDE, left : left + _SHOWN_SIDE]
