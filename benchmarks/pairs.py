"""What the defaults make of pairs, on pictures that they were never trained on.

python -m benchmarks.pairs upscale BSDS500_TRAIN SET14 [--write]
python -m benchmarks.pairs membranes FOLDER [--write]

FOLDER holds image/ and label/ of the 30 ISBI 2012 micrographs, named 0.png to 29.png.
"""

import argparse
import random
import shutil
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.harness import CACHE, DOCS, command, exported, publish
from benchmarks.pair_peers import in_diffusers, plain_segmenter
from ddpm_core.images.pixels import grid, to_image
from ddpm_inference import Pipeline
from ddpm_training.evaluation.pairs import evaluate_pairs
from recipes.autoencoder.perception import Perception

SAMPLES = {"upscale": 2, "membranes": 8}
"""In a mean. That of two enlargements hardly improves with more, whereas a vote does."""
PEER_SAMPLERS = {"upscale": "multistep", "membranes": "ddpm"}
"""Those whose means scored best in a trial on crops. More than ten steps gained nothing there."""


def split_membranes(folder):
    """The last five slices are the test."""
    for side in ("image", "label"):
        for index in range(30):
            target = CACHE / "membranes-data" / ("train" if index < 25 else "test") / side
            target.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / side / f"{index}.png", target)
    return (CACHE / "membranes-data" / name for name in ("train", "test"))


def perceptual_distances(pipeline, folder, **settings):
    """Of the bicubic enlargement and of one sample, from each picture in the folder."""
    given, codec, perception, found = pipeline.spec.given, pipeline.codec, Perception(), []
    random.seed(0)  # for the shifts that `Perception` makes
    for path in sorted(folder.iterdir()):
        picture = codec.read(path, (3, 0, 0))
        height, width = (side - side % given.factor for side in picture.shape[1:])
        truth = codec.encode(picture[None, :, :height, :width])
        small = given.made_from(truth)
        sample = pipeline.arrays(given=to_image(small[0]), seed=0, **settings)
        answers = given.encode(small).clip(-1, 1), codec.encode(sample.transpose(0, 3, 1, 2))
        found.append([perception(*map(torch.tensor, (each, truth))).item() for each in answers])
    return dict(zip(("bicubic", "one sample"), np.mean(found, 0), strict=True))


def scored(task, pipeline, tested, **settings):
    result = evaluate_pairs(pipeline, *tested, SAMPLES[task], **settings)
    if task == "upscale":
        for name, distance in perceptual_distances(pipeline, tested[0], **settings).items():
            result.scores[name]["perceptual distance"] = distance
    return result


def sheet_for_the_manual(task, pipeline, result):
    """It holds only what our own models drew, since the data is not ours to pass on."""
    if task == "upscale":
        drawn = Pipeline.load("flowers", "cpu").arrays(3, seed=0)
        return evaluate_pairs(pipeline, drawn).sheet
    side = (result.sheet.shape[2] + 2) // 5
    cells = np.pad(result.sheet, [(0, 0), (0, 2), (0, 2)]).reshape(3, -1, side, 5, side)
    return grid(np.concatenate(cells.transpose(3, 1, 0, 2, 4)[[1, 2, 4], :4, :, :-2, :-2]), 4)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("task", choices=["upscale", "membranes"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--peer-minutes", type=float, help="Train diffusers' network too.")
    parser.add_argument("--write", action="store_true")
    asked = parser.parse_args()

    if asked.task == "upscale":
        learnt, tested = (asked.folders[0], None), (asked.folders[1], None)
    else:
        learnt, tested = (
            (each / "label", each / "image") for each in split_membranes(*asked.folders)
        )
    run = CACHE / f"{asked.task}-{asked.minutes:g}".replace(".", "_")
    pairing = ("--given", learnt[1]) if learnt[1] else ("--task", "upscale4")
    # A finished run is kept.
    command("ddpm-train", learnt[0], *pairing, "-o", run, "--minutes", asked.minutes)
    pipeline = Pipeline.load(exported(run, fit=True), "cpu")
    result = scored(asked.task, pipeline, tested)
    scores = result.scores
    if asked.task == "membranes":
        plain = plain_segmenter(*learnt, asked.minutes, run.with_name(f"{run.name}-plain"))
        found = evaluate_pairs(plain, *tested, 2, sampler="ddim", steps=1)
        scores["plain segmenter"] = found.scores["one sample"]
    if asked.peer_minutes:
        folder = CACHE / f"{asked.task}-peer-{asked.peer_minutes:g}".replace(".", "_")
        peer = in_diffusers(pipeline.spec, *learnt, asked.peer_minutes, folder)
        found = scored(asked.task, peer, tested, sampler=PEER_SAMPLERS[asked.task], steps=10)
        _, *drawn = found.scores.items()
        scores |= {f"diffusers, {name}": each for name, each in drawn}
    rows = [
        {"answer": name} | {key: f"{v:.{2 if key == 'PSNR' else 3}f}" for key, v in each.items()}
        for name, each in scores.items()
    ]
    publish(asked.task, rows, asked.write)
    print(f"the rank correlation of spread and error is {result.spread_and_error:.2f}")
    to_image(result.sheet).save(CACHE / f"{asked.task}.png")
    if asked.write:
        sheet = sheet_for_the_manual(asked.task, pipeline, result)
        to_image(sheet).save(DOCS / f"{asked.task}.webp", quality=92)

    for side, steps in ((512, ()), (4000, ("--steps", 1))):
        given, size = CACHE / "given.png", side // pipeline.spec.given.factor
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (size, size), np.uint8)).save(
            given
        )
        words = "--given", given, *steps, "-o", CACHE / "answer.png", "--overwrite"
        print(
            "{} px {}: {:.1f} s, {:.0f} MB".format(
                side, steps, *command("ddpm-infer", pipeline.model.path, *words)
            )
        )


if __name__ == "__main__":
    main()
