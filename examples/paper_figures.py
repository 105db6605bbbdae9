"""Figures 5 to 8 of Ho, Jain and Abbeel (2020), from any model file.

python examples/paper_figures.py model.onnx -o figures
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ddpm_core.arrays import Array
from ddpm_core.errors import DdpmError, require
from ddpm_core.images.pixels import enlarged, grid, to_pixels, to_png
from ddpm_core.sampling.execution import Step
from ddpm_inference import Pipeline
from ddpm_training.evaluation.likelihood import prior_nats, step_nats

PICTURES = 4
SHARES_OF_T = (0.75, 0.5, 0.25, 0.125)
"""Where the samples of figure 7 part."""


class Figures:
    """All four figures share one run of Algorithm 2, and all their pictures one class."""

    def __init__(self, pipeline: Pipeline, steps: int | None, seed: int) -> None:
        self.pipeline, self.spec, self.seed = pipeline, pipeline.spec, seed
        self.spec.require_denoiser("show the steps of Algorithm 2")
        require(not self.spec.given, "the paper's figures need a model that takes no picture")
        labels = pipeline.plan(seed=seed).labels(range(1))
        self.label = None if labels is None else self.spec.name_of(labels[0])
        self.run = list(
            pipeline.denoise(PICTURES, sampler="ddpm", steps=steps, seed=seed, class_=self.label)
        )
        require(len(self.run) > 1, "the figures need at least 2 steps")
        self.random = np.random.default_rng(seed)

    def _step_at(self, share: float) -> Step:
        """The unfinished step of the run that arrived nearest to this share of T."""
        t = share * self.spec.schedule.timesteps
        return min(self.run[:-1], key=lambda step: abs(step.t - t))

    def _shown(self, states: Array) -> Array:
        return self.pipeline.codec.show(self.pipeline.codec.decode(states))

    def _diffused(self, clean: Array, t: float) -> Array:
        noise = self.random.standard_normal(clean.shape, np.float32)
        return self.spec.schedule.diffuse(clean, noise, t)

    def _continued(self, x: Array, step: Step, seed: int) -> Array:
        """Pictures from states at this step's t, in as many steps as the run had left."""
        images = self.pipeline.sample(
            noise=x,
            start=int(step.t),
            sampler="ddpm",
            steps=step.total - step.number,
            seed=seed,
            class_=self.label,
        )
        return np.stack(list(map(to_pixels, images)))

    def progressive_generation(self, columns: int = 10) -> Array:
        """Figure 6: each row is the guess x̂_0 over one run."""
        chosen = np.linspace(0, len(self.run) - 1, columns).round().astype(int)
        guesses = np.stack([self._shown(self.run[index].x0) for index in chosen], axis=1)
        return grid(np.concatenate(guesses), columns)

    def shared_state(self, samples: int = 4) -> Array:
        """Figure 7: each row is one x_t, and then samples that all go on from it."""
        rows = []
        for step in map(self._step_at, SHARES_OF_T):
            copies = step.x[:1].repeat(samples, axis=0)
            rows += [self._shown(step.x[:1]), self._continued(copies, step, self.seed + PICTURES)]
        return grid(np.concatenate(rows), 1 + samples)

    def interpolation(self, ends: Array, share: float, count: int = 7) -> Array:
        """Figure 8: two clean states at the sides, and between them mixtures of their x_t."""
        step = self._step_at(share)
        first, last = self._diffused(ends, step.t)
        # One seed for all, so that only the mixture differs.
        mixed = [
            self._continued((1 - each) * first + each * last, step, self.seed)
            for each in np.linspace(0, 1, count).tolist()
        ]
        return grid(
            np.concatenate([self._shown(ends[:1]), *mixed, self._shown(ends[1:])]), count + 2
        )

    def rate_and_distortion(self, clean: Array, points: int = 24) -> tuple[Array, Array, Array]:
        """Figure 5, from t = T down: t, the bits sent by then, and the RMSE of x̂_0 in 0…255.

        The bits are for each dimension of the state. Between the points, a step's are interpolated.
        """
        spec, end = self.spec, self.spec.schedule.timesteps
        spaced = np.append(np.geomspace(2, end, points // 2), np.linspace(2, end, points // 2))
        times = np.unique(spaced.round().astype(int))
        network, truth = self.pipeline.engine.network(len(clean)), self._shown(clean).astype(float)
        condition = spec.condition([spec.label(self.label) if self.label else 0] * len(clean))
        nats, distortion = [], []
        for t in times:
            noise = self.random.standard_normal(clean.shape, np.float32)
            each_t = np.full(len(clean), t)
            terms, guess = step_nats(network, spec, condition, clean, noise, each_t, spec.variance)
            nats.append(terms.mean())
            distortion.append(np.sqrt(np.mean((self._shown(guess) - truth) ** 2)))
        every = np.exp(np.interp(np.log(np.arange(2, end + 1)), np.log(times), np.log(nats)))
        sent = prior_nats(spec.schedule, clean) + np.array([every[t - 1 :].sum() for t in times])
        return times[::-1], sent[::-1] / np.log(2), np.array(distortion)[::-1]

    def clean_states(self, files: Sequence[str]) -> Array:
        """Those of these pictures or, with none, of the run's samples."""
        if not files:
            return self.run[-1].x
        codec = self.pipeline.codec
        return codec.encode(np.stack([codec.read(each, self.spec.picture_shape) for each in files]))


def plot(t: Array, rate: Array, distortion: Array) -> Figure:
    time, bits = ("Reverse steps (T − t)", t[0] - t), ("Rate (bits/dim)", rate)
    error = "Distortion (RMSE)", distortion
    figure = Figure((9, 2.6), 80, layout="constrained")
    panels = (time, error), (time, bits), (bits, error)
    for axes, (across, up) in zip(figure.subplots(1, 3), panels, strict=True):
        axes.plot(across[1], up[1], ".-")
        axes.set(xlabel=across[0], ylabel=up[0])
    return figure


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", help="Default: fashion-mnist.")
    parser.add_argument("-o", "--out", type=Path, default=Path("figures"))
    parser.add_argument("--steps", type=int, help="Of a whole run. Default: all T.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--mix-at",
        type=float,
        nargs="+",
        default=SHARES_OF_T[1:],
        help="Figure 8's t, as shares of T.",
    )
    parser.add_argument("--pictures", nargs="+", default=(), help="For figures 5 and 8.")
    options = parser.parse_args(words)
    try:
        require(len(options.pictures) != 1, "give at least two --pictures")
        require(all(0 < share < 1 for share in options.mix_at), "--mix-at must lie between 0 and 1")
        figures = Figures(Pipeline.load(options.model), options.steps, options.seed)
        clean = figures.clean_states(options.pictures)
        sheets = {
            "progressive": figures.progressive_generation(),
            "shared-state": figures.shared_state(),
            "interpolation": grid(
                np.stack([figures.interpolation(clean[:2], share) for share in options.mix_at]), 1
            ),
        }
        curves = plot(*figures.rate_and_distortion(clean))
    except DdpmError as error:
        raise SystemExit(f"error: {error}") from error
    options.out.mkdir(parents=True, exist_ok=True)
    for name, sheet in sheets.items():
        (options.out / f"{name}.png").write_bytes(to_png(enlarged(sheet, 500)))
    curves.savefig(options.out / "rate-distortion.png")


if __name__ == "__main__":
    main()
