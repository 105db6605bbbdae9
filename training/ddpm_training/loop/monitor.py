"""What a run shows of itself: losses in TensorBoard, preview grids and their time-lapse."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.tensorboard import SummaryWriter

from ddpm_common.files import write_file
from ddpm_core.arrays import Array
from ddpm_core.codecs.codec import Codec
from ddpm_core.images.animation import MAX_FRAMES, encode_animation
from ddpm_core.images.pixels import enlarged, grid, to_png
from ddpm_core.sampling.execution import iterates, values_of
from ddpm_core.sampling.loop import finish
from ddpm_core.sampling.resolution import resolve
from ddpm_training.data.augmentation import Versions
from ddpm_training.data.batches import Batch, draw_batch
from ddpm_training.loop.hardware import Hardware
from ddpm_training.loop.objectives import Task
from ddpm_training.networks.adapter import numpy_network
from ddpm_training.networks.unet import UNet

_PREVIEW_STEPS = 8
_PREVIEW_WIDTH = 384
"""A narrower preview is enlarged, so that it can be judged."""


def sample_pictures(
    average: UNet, codec: Codec, count: int, at_once: int, told: Batch | None = None
) -> Array:
    """Quickly, from noise that never changes; with each class in turn, or else as `told`."""
    spec, network = average.spec, numpy_network(average)
    steps = None if spec.fixed_steps else min(_PREVIEW_STEPS, spec.schedule.timesteps)
    plan = resolve(spec, {"seed": 0, "steps": steps}, count, given=told.given if told else None)
    plan = replace(plan, classes=tuple(told.labels % (spec.no_class + 1) if told else spec.learnt))
    batches = (range(count)[start : start + at_once] for start in range(0, count, at_once))
    values = (values_of(plan, rows, finish(iterates(plan, network, rows))) for rows in batches)
    return np.concatenate(list(map(codec.finished, values)))


def _preview(average: UNet, codec: Codec, at_once: int) -> Array:
    count = 16 if math.prod(average.spec.picture_shape[1:]) <= 160**2 else 4
    return grid(codec.show(sample_pictures(average, codec, count, at_once)))


def _preview_of_pairs(average: UNet, codec: Codec, at_once: int, pairs: Batch) -> Array:
    """Rows of given pictures, samples and true answers."""
    given = average.spec.given
    assert given and pairs.given is not None
    truth = given.to_values(pairs.clean.cpu().numpy(), pairs.given)
    rows = (
        given.codec.show(given.codec.decode(pairs.given)),
        codec.show(sample_pictures(average, codec, len(pairs), at_once, pairs)),
        codec.show(codec.decode(truth)),
    )
    return grid(np.concatenate([each.repeat(3 // each.shape[1], 1) for each in rows]), len(pairs))


class Monitor:
    def __init__(self, run: Path, task: Task, hardware: Hardware, step: int) -> None:
        self.run, self.task, self.hardware = run, task, hardware
        # A killed run may have logged steps past its checkpoint.
        self.board = SummaryWriter(run / "tensorboard", purge_step=step + 1)

    def record_loss(self, step: int, loss: float) -> None:
        self.board.add_scalar("loss/training", loss, step)

    @torch.no_grad()
    def look(self, step: int, average: UNet, batch_size: int) -> None:
        """Draw the preview and measure the held-out loss, both on noise that never changes."""
        examples, codec, device = self.task.examples, self.task.codec, self.hardware.device
        unseen = replace(examples, training=examples.held_out, versions=Versions())
        with self.hardware.autocast():
            if average.spec.given:
                shown = unseen if len(unseen.training) else replace(examples, versions=Versions())
                pairs = draw_batch(shown, 6, 0, 0, device)
                sheet = _preview_of_pairs(average, codec, batch_size, pairs)
            else:
                sheet = _preview(average, codec, batch_size)
            batches = [
                draw_batch(unseen, batch_size, 0, i, device)
                for i in range(-(-min(len(examples.held_out), 128) // batch_size))
            ]
            losses = [self.task.objective(average, batch).item() for batch in batches]
        if losses:
            self.board.add_scalar("loss/held-out", np.mean(losses), step)
        content = to_png(enlarged(sheet, _PREVIEW_WIDTH))
        write_file(self.run / "previews" / f"step-{step:010d}.png", content)

    def close(self) -> None:
        self.board.close()
        if previews := sorted(self.run.glob("previews/step-*.png")):
            chosen = np.unique(np.linspace(0, len(previews) - 1, MAX_FRAMES).round().astype(int))
            shown = [Image.open(previews[i]) for i in chosen]
            frames = [each.resize(shown[-1].size, Image.Resampling.NEAREST) for each in shown]
            write_file(self.run / "timelapse.gif", encode_animation(".gif", frames))
