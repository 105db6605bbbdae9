"""All of training on a GPU that a CPU can check."""

import logging
import threading
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ddpm_core.errors import DdpmError
from ddpm_core.sampling.execution import denoiser_for
from ddpm_core.sampling.loop import finish, run
from ddpm_core.sampling.resolution import resolve
from ddpm_training.data.augmentation import Versions
from ddpm_training.data.batches import batches, draw_batch
from ddpm_training.data.examples import Examples
from ddpm_training.loop import devices
from ddpm_training.loop.hardware import Hardware, start_hardware
from ddpm_training.loop.objectives import denoising
from ddpm_training.loop.optimisation import Optimisation
from ddpm_training.networks.adapter import OnDevice, numpy_network, resident_network
from ddpm_training.networks.unet import UNet
from ddpm_training.recipe import DEFAULT
from tests.support import CLASSES, TINY, random_unet

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
STATES = np.random.default_rng(0).uniform(-1, 1, (9, *CLASSES.state_shape)).astype(np.float32)
OBJECTIVE = denoising(CLASSES, "lognormal")


def examples(drawn=None):
    def draw(chosen, version, places):
        if drawn is not None:
            drawn.append(len(chosen))
        return STATES[chosen] * np.float32(places[:, :1, None, None]), None

    return Examples(draw, np.arange(9) % 2, np.arange(9), np.arange(0), Versions(True))


def optimisation(precision="fp32", compiled=False):
    torch.manual_seed(0)
    recipe, hardware = replace(DEFAULT, batch_size=4), start_hardware("cpu", precision)
    return Optimisation(UNet(CLASSES, TINY), recipe, hardware, compiled=compiled)


def descend(learner, step, objective=OBJECTIVE):
    return learner.descend(objective, draw_batch(examples(), 4, 0, step, CPU), step)


def moving_parts(learner):
    return {k: v.clone() for k, v in learner.state().items() if not k.startswith("average.")}


def test_a_process_builds_only_its_own_rows_of_the_batch():
    drawn = []
    own = draw_batch(examples(drawn), 7, 3, 5, CPU, slice(1, None, 3))
    assert drawn == [2]
    for name, expected in vars(draw_batch(examples(), 7, 3, 5, CPU).part(1, 3)).items():
        np.testing.assert_array_equal(getattr(own, name), expected)


def test_the_next_batch_is_drawn_while_this_one_is_in_use():
    drawn = {step: threading.Event() for step in range(4, 8)}
    feed = batches(lambda step: drawn[step].set() or step, 4, ahead=True)
    assert next(feed) == 4
    assert drawn[5].wait(60) and not drawn[6].is_set()
    assert next(feed) == 5
    feed.close()


def test_a_step_never_waits_for_a_value_from_the_device():
    learner = optimisation()
    descend(learner, 1)
    with pytest.MonkeyPatch.context() as patch:
        for reading in ("item", "tolist", "numpy", "cpu", "__bool__", "__float__"):
            patch.setattr(torch.Tensor, reading, lambda *_: pytest.fail("a tensor was read"))
        loss = descend(learner, 2)
    assert loss > 0


def test_a_step_whose_gradient_is_not_finite_moves_nothing():
    learner = optimisation()
    descend(learner, 1)
    before = moving_parts(learner)
    assert descend(learner, 2, lambda *parts: OBJECTIVE(*parts) * torch.inf).isnan()
    torch.testing.assert_close(moving_parts(learner), before, rtol=0, atol=0)


def test_the_step_in_which_graphs_are_recorded_is_a_plain_one(monkeypatch):
    """Here, recording runs the kernels and replaying does nothing, which is right for one step."""

    def weights(replays):
        torch.manual_seed(0)
        network, recipe = UNet(CLASSES, replace(TINY, bypass=True)), replace(DEFAULT, batch_size=4)
        monkeypatch.setattr(Hardware, "replays", replays)
        learner = Optimisation(network, recipe, start_hardware("cpu"))
        for step in (1, 2, 3):
            descend(learner, step)
        return learner.state()

    replayed = []
    graph = SimpleNamespace(replay=lambda: replayed.append(True))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: graph)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", tuple)
    monkeypatch.setattr(torch.cuda, "graph", lambda *_, **__: nullcontext())
    torch.testing.assert_close(weights(True), weights(False))
    assert len(replayed) == 3


def test_fp16_scales_the_loss_so_that_small_gradients_survive():
    momenta = []
    for precision in ("fp32", "fp16"):
        descend(learner := optimisation(precision), 1, lambda *parts: OBJECTIVE(*parts) * 1e-5)
        momenta.append(learner.state()["muon.0.momentum"])
    assert 0 < (momenta[1] - momenta[0]).norm() < 0.05 * momenta[0].norm()


def test_fp16_lowers_its_scale_after_an_overflow_without_calling_it_a_failure():
    learner, moved = optimisation("fp16"), []
    for step in range(1, 14):
        before = learner.network.conv_out.weight.clone()
        assert descend(learner, step, lambda *parts: OBJECTIVE(*parts) * 1e3).isfinite()
        moved.append(not torch.equal(learner.network.conv_out.weight, before))
    assert not moved[0] and moved[-1]


def test_training_goes_on_eagerly_when_compiling_fails(monkeypatch, caplog):
    def broken(graph, example):
        raise RuntimeError("no working compiler")

    monkeypatch.setattr(torch, "compile", lambda it, own=torch.compile: own(it, backend=broken))
    assert descend(optimisation(compiled=True), 1) == descend(optimisation(), 1)
    assert "torch.compile failed" in caplog.text


@pytest.mark.parametrize("spec", [CLASSES, replace(CLASSES, autoguided=True)])
def test_a_teacher_solves_on_its_device_as_it_would_through_numpy(spec, monkeypatch):
    unet, plan = random_unet(spec), resolve(spec, {"steps": 3}, 2)

    def solve(network, x):
        return finish(run(plan.table, denoiser_for(plan, network, range(2)), x, iter(())))

    expected = solve(numpy_network(unet), STATES[:2])
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "numpy", lambda *_: pytest.fail("a tensor came to the host"))
        found = solve(resident_network(unet), torch.tensor(STATES[:2]).as_subclass(OnDevice))
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-4)


def test_each_class_of_card_gets_its_precision_and_speed(monkeypatch):
    found = {}
    cards = {"P100": (6, 0, 56), "T4": (7, 5, 40), "A100": (8, 0, 108), "H100": (9, 0, 132)}
    for name, (major, minor, count) in cards.items():
        card = SimpleNamespace(major=major, minor=minor, multi_processor_count=count)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _, card=card: card)
        precision = devices.native_precision(CUDA)
        found[name] = precision, devices.speed(CUDA, precision)
    precisions, speeds = zip(*found.values(), strict=True)
    assert precisions == ("fp32", "fp16", "bf16", "bf16")
    assert list(speeds) == sorted(set(speeds))


@pytest.fixture
def no_cuda(monkeypatch, caplog):
    caplog.set_level(logging.WARNING, "ddpm")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return monkeypatch


def test_a_gpu_that_pytorch_cannot_see_is_named_unless_the_cpu_was_asked_for(no_cuda, caplog):
    no_cuda.setattr(devices, "card_on_bus", lambda: True)
    assert devices.choose_device("cpu") == "cpu" and not caplog.text
    assert devices.choose_device("auto") == "cpu"
    assert "GPU that PyTorch cannot see" in caplog.text
    for name in ("cuda", "mps"):
        with pytest.raises(DdpmError, match="PyTorch finds no"):
            devices.choose_device(name)


def test_apples_gpu_is_used_only_if_its_gradients_are_right(no_cuda, caplog):
    check, calls = devices.check_gradients, []
    no_cuda.setattr(torch.backends.mps, "is_available", lambda: True)
    no_cuda.setattr(devices, "check_gradients", lambda _: check(CPU))
    assert devices.choose_device("auto") == "mps"

    def wrong_once(loss, weights, own=torch.autograd.grad):
        calls.append(loss)
        return own(loss * len(calls), weights)

    no_cuda.setattr(torch.autograd, "grad", wrong_once)
    assert devices.choose_device("auto") == "cpu"
    assert "gradients are off" in caplog.text
