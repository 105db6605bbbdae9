"""Whether a model gives back the statistics of Gaussian random fields with a known spectrum.

python -m benchmarks.fields [--write]
"""

import argparse

import numpy as np

from benchmarks.harness import CACHE, DOCS, command, exported, publish
from ddpm_core.images.pixels import enlarged, grid, to_image
from ddpm_inference import Pipeline

SIDE, CORRELATION, COUNT = 32, 0.6, 512
MEANS, DEVIATIONS = np.array([5e3, -2e-3]), np.array([1e3, 1e-3])
FREQUENCY = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIDE, 1 / SIDE)] * 2))
POWER = (spectrum := 1 / (1 + (FREQUENCY / 2) ** 2)) / spectrum.mean()
BANDS = (0, 2), (2, 4), (4, 8), (8, 16)


def fields(count):
    """Two correlated channels whose scales are a million apart, as (N, H, W, 2)."""
    white = np.random.default_rng(0).standard_normal((2, count, SIDE, SIDE))
    first, other = np.fft.ifft2(np.fft.fft2(white) * np.sqrt(POWER)).real
    second = CORRELATION * first + np.sqrt(1 - CORRELATION**2) * other
    return (MEANS + DEVIATIONS * np.stack([first, second], -1)).astype(np.float32)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--write", action="store_true")
    asked = parser.parse_args()

    CACHE.mkdir(parents=True, exist_ok=True)
    data, run = CACHE / "fields.npy", CACHE / f"fields-{asked.minutes:g}".replace(".", "_")
    np.save(data, fields(4000))
    command("ddpm-train", data, "-o", run, "--minutes", asked.minutes)  # a finished run is kept
    pipeline = Pipeline.load(exported(run), "cpu")
    found = pipeline.arrays(COUNT, seed=0).astype(float)
    values = found.reshape(-1, 2)
    power = np.abs(np.fft.fft2((found - MEANS) / DEVIATIONS, axes=(1, 2), norm="ortho")) ** 2
    ratios = {
        "mean": values.mean(0) / MEANS,
        "variance": values.var(0) / DEVIATIONS**2,
        "correlation": [np.corrcoef(values.T)[0, 1] / CORRELATION] * 2,
    }
    for low, high in BANDS:
        band = (low <= FREQUENCY) & (high > FREQUENCY)
        ratios[f"power at {low}–{high} waves"] = power[:, band].mean((0, 1)) / POWER[band].mean()
    rows = [
        {"channel": f"deviation {DEVIATIONS[i]:g}"} | {k: f"{v[i]:.2f}" for k, v in ratios.items()}
        for i in range(2)
    ]
    publish("fields", rows, asked.write)
    if asked.write:
        shown = pipeline.codec.show(np.concatenate([fields(8), found[:8]]).transpose(0, 3, 1, 2))
        to_image(enlarged(grid(shown, 8, gap=1), 720)).save(DOCS / "fields.png")


if __name__ == "__main__":
    main()
