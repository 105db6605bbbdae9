"""What the defaults make of a folder of photos, and how the bundled flowers model scores.

DATA holds train/ and, if there are unseen photos to compare with, val/.
"""

from pathlib import Path

import numpy as np
import typer
from PIL import Image, ImageOps

from benchmarks import dinov2
from benchmarks.harness import CACHE, command, exported, publish
from benchmarks.peer_training import train_peer_on
from ddpm_core.images.pixels import grid, to_image
from ddpm_inference import Pipeline
from ddpm_training.data.dataset import Pictures
from ddpm_training.evaluation import copies, distances

COUNT, SIDE = 300, 128
PEER_WIDTHS = 32, 64, 64, 128, 128
PEER_SAMPLER = {"sampler": "ddpm", "steps": 30}


def squares(images, side=SIDE):
    fitted = (ImageOps.fit(each, (side, side), Image.Resampling.LANCZOS) for each in images)
    return np.stack([each.convert("RGB") for each in fitted])


class Judge:
    """Scores (N, H, W, 3) bytes against the training photos."""

    def __init__(self, training):
        self.reference, indices = dinov2.cached_features(training), np.arange(len(training))
        self.known = Pictures(training.transpose(0, 3, 1, 2), indices, (), indices, indices[:0])
        self.some = np.random.default_rng(0).permutation(self.reference)[:COUNT]

    def row(self, name, pictures):
        seen = dinov2.features(pictures)
        precision, recall = distances.precision_and_recall(seen, self.some)
        copied = copies.copied(copies.nearest(pictures.transpose(0, 3, 1, 2), self.known)[1])
        shares = {"precision": precision, "recall": recall, "copies": copied.mean()}
        distance = f"{distances.frechet_distance(seen, self.reference):.0f}"
        return {"pictures": name, "distance": distance} | {k: f"{v:.0%}" for k, v in shares.items()}

    def rows(self, name, model, guidances=(), **settings):
        """At the model's defaults, and at each other guidance. Sheets are left in the cache."""
        pipeline = Pipeline.load(model, "cpu")
        usual = pipeline.spec.guidance
        for guidance in sorted({usual, *guidances}):
            images = pipeline.sample(COUNT, seed=0, guidance=guidance, **settings)
            title = name if usual is None else f"{name}, guidance {guidance:g}"
            sheet = grid(np.stack(images[:18]).transpose(0, 3, 1, 2), 6)
            to_image(sheet).save(CACHE / f"{title}.png")
            yield self.row(
                title + " (default)" * (guidance == usual and bool(guidances)), squares(images)
            )


def main(
    data: Path,
    minutes: float = 10,
    peer_minutes: float = 0,
    bundled: bool = False,
    write: bool = False,
):
    """--peer-minutes trains diffusers' network too, and --bundled scores the flowers model.

    A finished run is kept in the cache, and is not trained again.
    """
    training, run = (
        dinov2.read_squares(data / "train"),
        CACHE / f"{data.name}-{minutes:g}".replace(".", "_"),
    )
    judge = Judge(training)
    command("ddpm-train", data / "train", "-o", run, "--minutes", minutes)
    rows = list(judge.rows(f"{minutes:g} minutes", exported(run), (1, 3)))
    if peer_minutes:
        peer = CACHE / f"{data.name}-peer-{peer_minutes:g}".replace(".", "_")
        if not peer.exists():
            train_peer_on(training.transpose(0, 3, 1, 2), PEER_WIDTHS, 60 * peer_minutes, peer)
        rows += judge.rows(f"diffusers, {peer_minutes:g} minutes", exported(peer), **PEER_SAMPLER)
    if bundled:
        rows += judge.rows("bundled", "flowers", (1, 3))
        first, _ = command("ddpm-infer", "flowers", "-o", CACHE / "first.png", "--overwrite")
        print(f"the bundled model's first picture is on disk after {first:.2f} s")
    if (data / "val").exists():
        unseen = np.random.default_rng(0).permutation(dinov2.read_squares(data / "val"))[:COUNT]
        small = squares(map(Image.fromarray, unseen), 32)
        rows += [judge.row("real, at 32 px", squares(map(Image.fromarray, small)))]
        rows += [judge.row("real", unseen)]
    publish(data.name, rows, write)


if __name__ == "__main__":
    typer.run(main)
