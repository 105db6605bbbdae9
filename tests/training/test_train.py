import signal
from dataclasses import replace

import numpy as np
import psutil
import pytest
import tifffile
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ddpm_core import limits
from ddpm_core.errors import DdpmError
from ddpm_core.network import Inputs
from ddpm_core.spec import Spec
from ddpm_export.export import export
from ddpm_inference import Pipeline
from ddpm_training.config import planning, sizing
from ddpm_training.data.batches import Batch
from ddpm_training.data.dataset import Pictures
from ddpm_training.loop.muon import orthogonalise
from ddpm_training.loop.objectives import denoising
from ddpm_training.networks.adapter import numpy_network
from ddpm_training.networks.layers import Attend
from ddpm_training.networks.unet import outline
from ddpm_training.options import Budget, Machine, Options
from ddpm_training.runs.checkpoint import read_tensors
from ddpm_training.runs.run_folder import checkpoints
from ddpm_training.runs.trained import find_checkpoint, load_trained
from ddpm_training.train import train
from tests.forking.server import heed_signals
from tests.support import inputs, model_of, random_unet, succeed, write_pictures

SMALL = Options(widths=(16, 16), batch_size=8)


def weights(run):
    return read_tensors(find_checkpoint(run))


def test_training_learns_each_classs_colour(tmp_path):
    colours = {"red": (220, 30, 30), "blue": (20, 60, 200)}
    for name, colour in colours.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.new("RGB", (7, 6), colour).save(tmp_path / "data" / name / "a.png")
    train(tmp_path / "data", tmp_path / "run", Budget(steps=200), replace(SMALL, batch_size=16))
    pipeline = Pipeline(model_of(load_trained(tmp_path / "run").unet), "cpu")
    for name, colour in colours.items():
        found = np.array(pipeline.sample(4, seed=0, class_=name), float)
        assert found.shape == (4, 6, 7, 3)
        assert np.abs(found - colour).mean() < 15


@pytest.mark.parametrize("classes", [("left", "right"), ("left",)])
def test_flips_never_turn_a_picture_round(tmp_path, classes):
    left = np.repeat([[255] * 4 + [0] * 4], 8, 0).astype(np.uint8)
    for name, pixels in zip(classes, (left, left[:, ::-1]), strict=False):
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / "data" / name / "a.png")
    config = train(tmp_path / "data", tmp_path / "run", Budget(steps=250), SMALL)
    assert config.recipe.flips
    pipeline = Pipeline(model_of(load_trained(tmp_path / "run").unet), "cpu")
    found = np.array(pipeline.sample(40, seed=0, class_="left" if classes[1:] else None), float)
    assert (found[..., :4].mean((1, 2)) > found[..., 4:].mean((1, 2)) + 100).all()


def test_deep_pictures_come_back_in_their_own_type_and_units(tmp_path):
    (tmp_path / "data").mkdir()
    kelvin = np.repeat([[280.0] * 4 + [291.25] * 2 + [300.0] * 2], 8, 0).astype(np.float32)
    tifffile.imwrite(tmp_path / "data" / "a.tif", kelvin)
    train(tmp_path / "data", tmp_path / "run", Budget(steps=200), SMALL)
    export(tmp_path / "run", tmp_path / "m.onnx", fit=False)
    succeed("ddpm-infer", "m.onnx", "-n", 16, "--seed", 0, "-o", "a.npz", cwd=tmp_path)
    found = np.load(tmp_path / "a.npz")["images"]
    assert found.dtype == np.float32
    assert np.abs(found[..., 0] - kelvin).mean() < 2


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 32])
@pytest.mark.parametrize("side", [4, 15, 16, 32, 96, 97, 128, 256, 1024])
def test_every_network_that_is_chosen_can_carry_the_noise_or_lets_it_by(channels, side):
    for work in (0, *np.logspace(12, 21, 28)):
        chosen = sizing.choose_architecture((channels, side, side), Options(), work, None)
        assert chosen.widths[0] >= (1 if chosen.bypass else 2.5) * channels * chosen.patch**2
        assert chosen.bypass or channels < 3


@pytest.mark.parametrize(("channels", "patch"), [(4, 2), (1, 4), (3, 4), (4, 4)])
def test_the_narrowest_network_for_each_patch_draws_no_speckle(tmp_path, channels, patch):
    (tmp_path / "data").mkdir()
    for index, colour in enumerate(np.random.default_rng(0).integers(50, 200, (40, channels))):
        pixels = np.full((8, 8, channels), colour, np.uint8).squeeze()
        Image.fromarray(pixels).save(tmp_path / "data" / f"{index}.png")
    options = Options(
        patch=patch, alpha=channels == 4, palette=False, augmentations=0, batch_size=16
    )
    first = sizing.choose_architecture((channels, 8, 8), options, 0, None).widths[0]
    train(tmp_path / "data", tmp_path / "run", Budget(steps=120), replace(options, widths=(first,)))
    pipeline = Pipeline(model_of(load_trained(tmp_path / "run").unet), "cpu")
    assert pipeline.arrays(16, seed=0).std((1, 2)).mean() < 20


@pytest.mark.parametrize(
    ("options", "minutes", "expected"),
    [
        ({}, 1, ("x0", True, False)),
        ({"prediction": "epsilon"}, 1, ("epsilon", True, True)),
        ({"widths": (32, 64)}, 1, ("v", False, True)),
        ({}, 600, ("v", False, True)),
    ],
)
def test_minutes_on_pictures_get_a_lean_network_that_predicts_the_picture(
    tmp_path, options, minutes, expected
):
    def stop(_, text):
        if text.startswith("step"):
            signal.raise_signal(signal.SIGINT)

    pictures = np.random.default_rng(0).integers(0, 256, (8, 16, 16, 3), np.uint8)
    asked = Options(batch_size=2, augmentations=0, **options)
    heed_signals()
    with pytest.raises(KeyboardInterrupt):
        train(pictures, tmp_path / "run", Budget(minutes=minutes), asked, report=stop)
    unet = load_trained(tmp_path / "run").unet
    assert (unet.spec.prediction, unet.architecture.lean, unet.architecture.bypass) == expected


def test_attention_in_bf16_has_the_gradients_of_fp32():
    def gradients(dtype):
        torch.manual_seed(0)
        maps = torch.randn(3, 2, 32, 4, 5, requires_grad=True)
        Attend(2)(*maps.to(dtype)).float().square().sum().backward()
        return maps.grad

    exact = gradients(torch.float32)
    assert (gradients(torch.bfloat16) - exact).norm() < 0.03 * exact.norm()


def test_a_network_too_narrow_to_learn_gets_smaller_patches_or_is_refused():
    narrow = Options(widths=(32, 64))
    assert sizing.choose_architecture((3, 128, 128), narrow, 0, None).patch == 2
    with pytest.raises(DdpmError, match="cannot carry the 48 values"):
        sizing.choose_architecture((3, 128, 128), replace(narrow, patch=4), 0, None)


def test_a_model_of_few_timesteps_trains_and_samples(data, tmp_path):
    train(data, tmp_path / "run", Budget(steps=2), replace(SMALL, timesteps=7))
    assert any(tmp_path.glob("run/previews/*.png"))
    assert len(list(Pipeline(model_of(load_trained(tmp_path / "run").unet), "cpu").denoise())) == 7


def test_a_programs_own_loss_is_what_is_learnt_and_is_needed_to_resume(data, tmp_path):
    def towards_green(batch):
        return (batch.guess - torch.tensor([-1.0, 1, -1])[:, None, None]).square()

    options = replace(SMALL, prediction="x0", palette=False)
    train(data, tmp_path / "run", Budget(steps=60), options, loss=towards_green)
    pipeline = Pipeline(model_of(load_trained(tmp_path / "run").unet), "cpu")
    assert np.abs(pipeline.arrays(4, seed=0) - np.array([0, 255, 0])).mean() < 20
    with pytest.raises(DdpmError, match="loss towards_green, and now has no loss"):
        train(data, tmp_path / "run", Budget(steps=61), options)


def test_a_program_is_told_of_the_progress(data, tmp_path):
    told = []
    train(data, tmp_path / "run", Budget(steps=4), SMALL, report=lambda *each: told.append(each))
    assert [done for done, text in told if text.startswith("step")] == [0.25, 0.5, 0.75, 1]


def test_resumed_weights_do_not_keep_their_checkpoint_mapped(data, tmp_path):
    train(data, tmp_path / "run", Budget(steps=1), SMALL)
    kept = weights(tmp_path / "run"), load_trained(tmp_path / "run").unet
    mapped = [each.path for each in psutil.Process().memory_maps()]
    assert kept[0] and str(find_checkpoint(tmp_path / "run")) not in mapped


def test_the_paper_preset_is_the_papers_recipe():
    options = Options(preset="paper")
    pictures = Pictures(
        np.zeros((2, 3, 32, 32), np.uint8), np.arange(2), ("a", "b"), np.arange(2), np.arange(0)
    )
    spec = planning.choose_spec(pictures, pictures.shape, pictures.codec, None, options, None)
    shape, recipe = (
        sizing.choose_architecture(spec.state_shape, options, 0, None),
        planning.choose_recipe(spec, 2, options, 0, False),
    )
    assert spec == Spec(3, 32, 32, prediction="epsilon")
    assert sum(weight.numel() for weight in outline(spec, shape).parameters()) == 35_746_307
    assert (shape.dropout, recipe.batch_size, recipe.flips, recipe.gradient_clip) == (
        0.1,
        128,
        True,
        1,
    )
    assert [recipe.rate(step) for step in (2500, 5000, 10**6)] == pytest.approx([1e-4, 2e-4, 2e-4])
    assert (recipe.optimiser, recipe.ema_decay(1)) == ("adam", 0.9999)


def test_algorithm_1_draws_every_t_alike_and_descends_on_the_error_in_the_noise():
    count, seen = 50_000, []
    clean, noise = torch.rand(count, 1, 1, 1), torch.randn(count, 1, 1, 1)

    def network(x, t, alterations):
        seen.append(t.long() + 1)
        return x

    batch = Batch(
        clean, noise, *np.zeros((2, count), int), *np.random.default_rng(0).random((4, count))
    )
    loss = denoising(Spec(1, 1, 1), "uniform")(network, batch)
    bar = torch.cumprod(1 - torch.linspace(1e-4, 0.02, 1000), 0)[seen[0] - 1].view(-1, 1, 1, 1)
    assert loss.item() == pytest.approx(
        (noise - bar.sqrt() * clean - (1 - bar).sqrt() * noise).square().mean().item(), rel=1e-4
    )
    assert (seen[0].min(), seen[0].max()) == (1, 1000)
    assert np.histogram(seen[0], 10)[0] == pytest.approx(count / 10, rel=0.05)


def test_muon_brings_singular_values_near_one():
    values = torch.linalg.svdvals(orthogonalise(torch.randn(2, 24, 8) * torch.logspace(0, -1.5, 8)))
    assert values.min() > 0.6 and values.max() < 1.25


@pytest.mark.parametrize(
    "options", [replace(SMALL, dropout=0.1), replace(SMALL, optimiser="adam", ema=0.5)]
)
def test_a_run_trained_further_ends_with_an_unbroken_runs_weights(data, tmp_path, options):
    for run, budgets in (("whole", [9]), ("parts", [2, 4, 9])):
        for steps in budgets:
            train(data, tmp_path / run, Budget(steps=steps), options)
    torch.testing.assert_close(
        weights(tmp_path / "parts"), weights(tmp_path / "whole"), rtol=0, atol=0
    )
    assert [path.stem[-1] for path in checkpoints(tmp_path / "parts")] == ["4", "9"]


def test_accumulation_gives_the_whole_batchs_step(data, tmp_path):
    for pieces in (1, 3):
        train(data, tmp_path / str(pieces), Budget(steps=3), SMALL, Machine(accumulate=pieces))
    whole, cut = (weights(tmp_path / name)["adam.0.exp_avg"] for name in "13")
    assert (whole - cut).norm() < 0.05 * whole.norm()


def test_a_run_shows_previews_a_time_lapse_and_both_losses(data, tmp_path):
    for steps in (21, 42):
        train(data, tmp_path / "run", Budget(steps=steps), SMALL)
    assert Image.open(tmp_path / "run" / "timelapse.gif").n_frames >= 2
    board = EventAccumulator(str(tmp_path / "run" / "tensorboard")).Reload()
    assert board.Scalars("loss/held-out")[-1].step == 42
    assert 0 < board.Scalars("loss/training")[-1].value < 2


def test_a_run_whose_time_is_spent_does_nothing_until_it_gets_more(data, tmp_path):
    first, again, more = (
        train(data, tmp_path / "run", Budget(minutes), SMALL) for minutes in (0.002, 0.002, 0.1)
    )
    assert first.step == again.step < more.step


def test_a_run_is_never_taken_over_by_other_settings_data_or_files(data, tmp_path):
    run = tmp_path / "run"
    train(data, run, Budget(steps=1), SMALL)
    before = find_checkpoint(run).read_bytes()
    with pytest.raises(DdpmError, match="no seed, and now has seed 1"):
        train(data, run, Budget(steps=2), replace(SMALL, seed=1))
    write_pictures(data / "red", 1, seed=9)
    with pytest.raises(DdpmError, match=r"other data.*changed: red/0\.png"):
        train(data, run, Budget(steps=2), SMALL)
    with pytest.raises(DdpmError, match="holds other files"):
        train(data, data, Budget(steps=2), SMALL)
    assert find_checkpoint(run).read_bytes() == before


def test_a_class_with_no_training_picture_is_never_drawn(data, tmp_path):
    (data / "empty").mkdir()
    (data / "empty" / "broken.png").write_text("not a picture")
    train(data, tmp_path / "run", Budget(steps=1), SMALL)
    pipeline = Pipeline(model_of(load_trained(tmp_path / "run").unet), "cpu")
    assert set(pipeline.plan(50).labels(range(50))) == {0, 2}
    with pytest.raises(DdpmError, match='no picture of "empty"'):
        pipeline.sample(class_="empty")


@pytest.mark.parametrize("size", [(9, 14), (33, 20)])
@pytest.mark.parametrize("attention", [(), (0,), (1,)])
def test_training_refuses_just_the_maps_that_export_would(monkeypatch, size, attention):
    unet = random_unet(
        Spec(3, *size), widths=(8, 32, 16), down_attention=attention, head_width=4, patch=2
    )
    largest = max(layer.values for layer in model_of(unet).denoiser.layers)
    monkeypatch.setattr(limits, "MAP_VALUES", largest)
    unet.architecture.check_maps(*size)
    monkeypatch.setattr(limits, "MAP_VALUES", largest - 1)
    with pytest.raises(DdpmError, match="for one picture"):
        unet.architecture.check_maps(*size)


def test_a_run_inside_its_data_does_not_learn_its_own_previews(data):
    train(data, data / "run", Budget(steps=1), SMALL)
    assert train(data, data / "run", Budget(steps=2), SMALL).spec.classes == ("blue", "red")


def test_samples_written_into_the_data_neither_become_a_class_nor_stop_the_run(data):
    train(data, data / "run", Budget(steps=1), SMALL)
    succeed("ddpm-infer", "--steps", 2, "--animation", "a.gif", cwd=data)
    succeed("ddpm-infer", "--steps", 2, "-o", "red/sheet.png", cwd=data)
    assert train(data, data / "run", Budget(steps=2), SMALL).step == 2


def test_a_loss_that_is_not_finite_never_reaches_a_checkpoint(data, tmp_path, monkeypatch):
    run = tmp_path / "run"
    train(data, run, Budget(steps=2), SMALL)
    monkeypatch.setattr("ddpm_training.loop.objectives.target", lambda *parts: parts[2] * torch.nan)
    with pytest.raises(DdpmError, match="not finite"):
        train(data, run, Budget(steps=50), SMALL)
    assert [path.stem[-2:] for path in checkpoints(run)] == ["02"]


@pytest.mark.parametrize("classes", [True, False])
def test_fine_tuning_starts_from_the_models_answers(data, tmp_path, classes):
    train(data, tmp_path / "base", Budget(steps=10), SMALL)
    write_pictures(data / "green", 4)
    options = Options(start_from=str(tmp_path / "base"), learning_rate=1e-9, classes=classes)
    train(data, tmp_path / "tuned", Budget(steps=1), options)
    base, tuned = (load_trained(tmp_path / name).unet for name in ("base", "tuned"))
    batch = inputs(base.spec, 2)
    # Red keeps its embedding; green is new, and starts as no class.
    before, after = (np.array([1, 2]), np.array([2, 1])) if classes else [np.array([2, 2])] * 2
    np.testing.assert_allclose(
        numpy_network(tuned)(Inputs(batch, label=after)),
        numpy_network(base)(Inputs(batch, label=before)),
        atol=1e-4,
    )


def test_a_schedule_that_leaves_signal_is_refused_and_fewer_timesteps_are_not():
    with pytest.raises(DdpmError, match="59% of the signal"):
        planning.choose_schedule(Options(beta=(1e-4, 0.002)))
    assert planning.choose_schedule(Options(timesteps=200)).signal_scale(200) < 0.01
