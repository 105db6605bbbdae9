"""Quality for training time, beside diffusers' tuned recipe, on unlabelled pictures."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
import typer

from benchmarks import judge
from benchmarks.harness import CACHE, FASHION, command, publish
from benchmarks.peer_training import train_peer_on
from ddpm_core.images.pixels import grid, to_image
from ddpm_core.progress import silent
from ddpm_export.export import export
from ddpm_inference import Pipeline
from ddpm_training.data.dataset import read_pictures
from ddpm_training.data.sources.find import find_source
from ddpm_training.evaluation.distances import frechet_distance
from ddpm_training.evaluation.features import load_dinov2

TANGO = "/usr/share/icons/Tango/32x32"
"""From Debian's tango-icon-theme."""
REFERENCE = 2000
PEERS = {"diffusers, tuned": "epsilon", "diffusers, predicting x_0": "sample"}
SAMPLERS = {
    "30 ancestral steps": {"sampler": "ddpm", "steps": 30},
    "20 solver steps": {"sampler": "multistep"},
}


def contest(title, data, shape, seconds, shares, count, scorer, scratch):
    source = find_source(data)
    pictures = read_pictures(source, shape, scratch, held_out_share=source.share_to_hold_out())
    pixels = pictures.pixels[pictures.training]
    distance, runs = scorer(pixels), {}
    for name, prediction in PEERS.items():
        runs[name, seconds] = run = scratch / f"{title}-{prediction}"
        train_peer_on(pixels, (32, 64, 64), seconds, run, prediction)
    for share in shares:
        run = scratch / f"{title}-{share}"
        runs[
            "ours",
            command(
                "ddpm-train", data, "-o", run, "--no-classes", "--minutes", seconds / 60 / share
            )[0],
        ] = run
    for (name, took), run in runs.items():
        export(run, scratch / "model.onnx", fit=False, overwrite=True)
        pipeline, row = (
            Pipeline.load(scratch / "model.onnx"),
            {"data": title, "trainer": name, "seconds": f"{took:.0f}"},
        )
        for column, settings in SAMPLERS.items():
            samples = np.concatenate(
                list(pipeline.batches(pipeline.plan(count, seed=0, **settings)))
            )
            row[column] = f"{distance(samples):.1f}"
        if shape[0] == 3:
            offsets = samples.mean((0, 2, 3)) - pixels.mean((0, 2, 3))
            row["mean R, G, B less the data's"] = ", ".join(f"{each:+.0f}" for each in offsets)
        to_image(grid(samples[:64])).save(CACHE / f"{run.name}.png")
        yield row


def in_dinov2(pixels):
    features = load_dinov2(torch.device("cpu"), 112)
    real = features(np.random.default_rng(0).permutation(pixels)[:REFERENCE], silent)
    return lambda samples: frechet_distance(features(samples, silent), real)


def in_judge(_):
    return lambda samples: judge.score(samples)["frechet"]


def main(cifar: Path, seconds: float = 300, icon_seconds: float = 160, write: bool = False):
    """Fréchet distances, in the judge's features for Fashion-MNIST and DINOv2's for the rest.

    CIFAR holds CIFAR-10's training pictures, in any form that ddpm-train reads.
    """
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # Most of the theme's files are links to others.
        shutil.copytree(
            TANGO,
            scratch / "icons",
            ignore=lambda at, names: [n for n in names if Path(at, n).is_symlink()],
        )
        contests = [
            ("Fashion-MNIST", FASHION, (1, 28, 28), seconds, (4, 8), 500, in_judge),
            ("CIFAR-10", cifar, (3, 32, 32), seconds, (4, 8), 500, in_dinov2),
            ("Tango", scratch / "icons", (3, 32, 32), icon_seconds, (4,), 200, in_dinov2),
        ]
        rows = [row for each in contests for row in contest(*each, scratch)]
    publish("training", rows, write)
    print(f"sheets of samples are in {CACHE}")


if __name__ == "__main__":
    typer.run(main)
