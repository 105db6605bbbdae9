"""The part of training that only an NVIDIA card can check."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ddpm_training.data.batches import draw_batch
from ddpm_training.data.examples import Examples
from ddpm_training.loop import replay
from ddpm_training.loop.hardware import start_hardware
from ddpm_training.loop.objectives import denoising
from ddpm_training.loop.optimisation import Optimisation
from ddpm_training.networks.unet import UNet
from ddpm_training.recipe import DEFAULT
from tests.support import CLASSES, TINY, succeed, write_pictures

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs PyTorch with CUDA")
STATES = np.random.default_rng(0).uniform(-1, 1, (9, *CLASSES.state_shape)).astype(np.float32)


def losses_and_weights(precision):
    """Of twelve steps with dropout and a rising rate. The seventh has a gradient of infinity."""
    torch.manual_seed(0)
    network = UNet(CLASSES, replace(TINY, bypass=True, dropout=0.2))
    hardware, objective = start_hardware("cuda", precision), denoising(CLASSES, "lognormal")
    learner = Optimisation(network, replace(DEFAULT, batch_size=4), hardware)
    examples = Examples(lambda rows, *_: (STATES[rows], None), np.arange(9) % 2, np.arange(9), [])
    before, losses = network.conv_in.weight.detach().clone(), []
    for step in range(1, 13):
        batch, gain = draw_batch(examples, 4, 0, step, hardware.device), [1, torch.inf][step == 7]
        losses += [learner.descend(lambda *parts, gain=gain: gain * objective(*parts), batch, step)]
    return torch.stack(losses), learner.average.conv_in.weight - before


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_replayed_steps_are_those_that_python_would_take(monkeypatch, precision):
    losses, moved = losses_and_weights(precision)
    monkeypatch.setattr(replay, "_WARM_UP", 100)
    plain_losses, plain_moved = losses_and_weights(precision)
    torch.testing.assert_close(losses, plain_losses, rtol=0.01, atol=0, equal_nan=True)
    assert (moved - plain_moved).norm() < 0.1 * plain_moved.norm()


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_mixed_precision_training_resumes_exports_and_distils(tmp_path, precision):
    for steps in (20, 40):
        options = "--steps", steps, "--device", "cuda", "--precision", precision
        succeed(
            "ddpm-train", write_pictures(tmp_path / "data"), "-o", "run", *options, cwd=tmp_path
        )
    assert "agrees with PyTorch" in succeed("ddpm-export", "run", "--no-fit", cwd=tmp_path).stderr
    succeed("ddpm-distill", "run", "-o", "quick", *options, cwd=tmp_path)
