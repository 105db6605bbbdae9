"""Other ways to learn the pairs that one of our runs learnt. Each gives a `Pipeline` to score."""

import tempfile
from dataclasses import replace
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from benchmarks.harness import exported
from benchmarks.peer_training import BATCH, peer_network, save_peer, train_peer
from ddpm_core.progress import silent
from ddpm_inference import Pipeline
from ddpm_inference.model.file import read_model
from ddpm_training.data.augmentation import Versions
from ddpm_training.data.batches import draw_batch
from ddpm_training.data.pairs import paired_examples, read_pairs
from ddpm_training.data.sources.find import find_source
from ddpm_training.data.sources.paired import matched
from ddpm_training.options import Budget, Options
from ddpm_training.train import train

PEER_WIDTHS = 32, 64, 64, 128


def plain_segmenter(masks, images, minutes, run):
    """Our network, learning two labels by cross-entropy. One step of DDIM gives its answer.

    It is only ever asked at t = T, where the state is noise and tells it nothing.
    """

    def cross_entropy(batch):
        truth = (batch.clean > 0).float()
        return torch.nn.functional.binary_cross_entropy_with_logits(batch.prediction, truth)

    def last(_, spec, batch):
        return np.full(len(batch), spec.schedule.timesteps)

    with mock.patch("ddpm_training.loop.objectives.draw_timesteps", last):
        options = Options(prediction="x0")
        train(masks, run, Budget(minutes), options, given=images, loss=cross_entropy)
    return Pipeline.load(exported(run), "cpu")


def in_diffusers(ours, targets, inputs, minutes, folder):
    """A UNet2DModel with the given picture as more channels, on the crops that `ours` learnt."""
    given = replace(ours.given, residual=None)
    if not folder.exists():
        source, spec, steps = find_source(targets), replace(ours, given=given), count()
        with tempfile.TemporaryDirectory() as scratch:
            told = inputs and matched(source, find_source(inputs))
            pairs = read_pairs(source, told, Path(scratch), spec, spec.held_out, None, silent)
            examples = paired_examples(pairs, spec, Versions(flips=True))

            def draw():
                batch = draw_batch(examples, BATCH, 0, next(steps), torch.device("cpu"))
                return batch.clean.numpy(), batch.given

            size = spec.height, spec.width
            unet = peer_network(size, spec.channels, PEER_WIDTHS, given.network_channels)
            save_peer(train_peer(unet, draw, 60 * minutes), folder)
    model = read_model(exported(folder))
    spec = replace(model.spec, given=given, codec=ours.codec, held_out=ours.held_out)
    return Pipeline(replace(model, spec=spec), "cpu")
