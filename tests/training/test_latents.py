from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from ddpm_core.codecs.latents import Latents
from ddpm_core.diffusion.noise import start_noise
from ddpm_core.diffusion.prediction import target
from ddpm_core.errors import DdpmError
from ddpm_core.network import denoising_inputs
from ddpm_core.spec import Spec
from ddpm_export.export import export
from ddpm_export.trace import trace
from ddpm_inference import Pipeline
from ddpm_inference.model.layers import flops
from ddpm_inference.model.signature import signatures
from ddpm_training.autoencoders.autoencoder import Autoencoder, serialise
from ddpm_training.config import planning, sizing
from ddpm_training.data import examples
from ddpm_training.data.survey import Survey
from ddpm_training.distillation.run import distill
from ddpm_training.options import Budget, Options
from ddpm_training.preparation.start import checked_architecture
from ddpm_training.runs.checkpoint import read_tensors
from ddpm_training.runs.trained import find_checkpoint
from ddpm_training.train import train
from tests.support import assert_same_pictures, random_unet, read_folder, stored, succeed

COLOURS = {"red": (220, 30, 30), "blue": (20, 60, 200)}


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """With an autoencoder that only moves 2x2 squares into channels, and so loses nothing."""
    half = {"widths": [12], "blocks": [0]}
    lossless = Autoencoder({"kind": "small", "channels": 12, "encoder": half, "decoder": half})
    for weight in lossless.parameters():
        (torch.nn.init.dirac_ if weight.ndim == 4 else torch.nn.init.zeros_)(weight)
    path = tmp_path_factory.mktemp("autoencoder") / "lossless.safetensors"
    path.write_bytes(serialise(lossless))
    return Options(autoencoder=path, widths=(24, 24), batch_size=8, augmentations=0, flips=False)


def write_flags(folder, size=(11, 8)):
    """Each class is its colour on the left and white on the right."""
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        image = Image.new("RGB", size, "white")
        image.paste(colour, (0, 0, 5, size[1]))
        image.save(folder / name / "a.png")
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory, options):
    folder = tmp_path_factory.mktemp("latent")
    train(write_flags(folder / "data"), folder / "run", Budget(steps=200), options)
    export(folder / "run", folder / "model.onnx", fit=False)
    return folder


@pytest.fixture(scope="module")
def pipeline(trained):
    return Pipeline.load(trained / "model.onnx", "cpu")


def error(images, path):
    return np.abs(np.array(images, float) - np.asarray(Image.open(path))).mean()


@pytest.mark.parametrize("name", COLOURS)
def test_a_model_of_latents_draws_its_pictures_at_their_own_odd_size(trained, pipeline, name):
    assert pipeline.spec.state_shape == (12, 4, 6)
    images = pipeline.sample(4, seed=0, class_=name, guidance=1)
    assert error(images, trained / "data" / name / "a.png") < 15


def test_the_files_codec_is_the_autoencoder(trained, pipeline):
    pictures = np.random.default_rng(0).integers(0, 256, (3, 3, 8, 11), np.uint8)
    assert np.array_equal(pipeline.codec.decode(pipeline.codec.encode(pictures)), pictures)
    flags = [pipeline.codec.read(path, (3, 8, 11)) for path in trained.glob("data/*/a.png")]
    assert pipeline.codec.encode(np.stack(flags)).std() == pytest.approx(0.5, abs=1e-3)


def test_inpainting_keeps_pixels_exactly_even_inside_a_repainted_square(pipeline):
    picture = np.random.default_rng(0).integers(0, 256, (8, 11, 3), np.uint8)
    mask = np.zeros((8, 11), bool)
    mask[3:6, 3:] = True
    (filled,) = map(np.asarray, pipeline.sample(image=picture, mask=mask, seed=0, steps=12))
    assert np.array_equal(filled[~mask], picture[~mask])
    assert np.abs(filled[mask].astype(int) - picture[mask]).mean() > 20


def test_variations_and_inversion_come_back_to_the_picture(trained, pipeline):
    path = trained / "data" / "red" / "a.png"
    assert error(pipeline.sample(2, image=path, strength=0.05, seed=0), path) < 12
    assert error(pipeline.sample(noise=pipeline.invert(path)), path) < 4


def test_the_command_animates_decoded_frames_and_refuses_to_clip(trained, pipeline, tmp_path):
    model = trained / "model.onnx"
    succeed("ddpm-infer", model, "-n", 2, "--seed", 3, "--animation", "a.gif", cwd=tmp_path)
    assert_same_pictures(read_folder(tmp_path / "out"), pipeline.sample(2, seed=3))
    assert Image.open(tmp_path / "a.gif").n_frames > 5
    with pytest.raises(DdpmError, match="no range to clip"):
        pipeline.sample(clip=True)


def test_a_model_of_latents_learns_a_rough_answer_that_is_worse_than_its_own(trained, pipeline):
    spec, flag = pipeline.spec, pipeline.codec.read(trained / "data/red/a.png", (3, 8, 11))
    clean, noise = pipeline.codec.encode(flag[None]), start_noise(range(8), spec.state_shape)
    x, wanted = (
        spec.schedule.diffuse(clean, noise, 400),
        target("v", spec.schedule, clean, noise, 400),
    )
    answer = pipeline.engine.network(8)(
        denoising_inputs(x, 400, spec.condition([spec.label("red")] * 8))
    )
    fine, rough, none = (np.mean((each - wanted) ** 2) for each in (*np.split(answer, 2, 1), 0))
    assert fine < rough < none / 2


def test_photos_without_classes_are_guided_too(trained, tmp_path, options):
    train(trained / "data" / "red", tmp_path / "run", Budget(steps=3), options)
    export(tmp_path / "run", tmp_path / "m.onnx", fit=False)
    pipeline = Pipeline.load(tmp_path / "m.onnx", "cpu")
    assert pipeline.spec.autoguided and not pipeline.spec.classes
    assert pipeline.plan().guidance > 1


def test_a_run_holds_its_autoencoder_and_encodes_once(tmp_path, options, monkeypatch):
    data, own = write_flags(tmp_path / "data"), tmp_path / "own.safetensors"
    own.write_bytes(Path(options.autoencoder).read_bytes())
    options = replace(options, autoencoder=own, augmentations=3)
    train(data, tmp_path / "whole", Budget(steps=6), options)
    train(data, tmp_path / "parts", Budget(steps=2), options)
    own.unlink()
    (cache,) = tmp_path.glob("parts/states-*.bin")
    cache.write_bytes(cache.read_bytes()[:-2])
    train(data, tmp_path / "parts", Budget(steps=4), options)
    monkeypatch.delattr(examples, "altered")
    train(data, tmp_path / "parts", Budget(steps=6), options)
    whole, parts = (read_tensors(find_checkpoint(tmp_path / run)) for run in ("whole", "parts"))
    torch.testing.assert_close(parts, whole, rtol=0, atol=0)


def test_encoding_cannot_use_up_a_short_budget(tmp_path, options, monkeypatch):
    monkeypatch.setattr("ddpm_training.loop.devices.speed", lambda *_: 100)
    assert (
        train(write_flags(tmp_path / "data"), tmp_path / "run", Budget(steps=2), options).step == 2
    )
    assert not any(tmp_path.glob("run/states-*"))


def test_photos_go_through_the_bundled_autoencoder_at_their_own_proportions(tmp_path):
    (tmp_path / "data").mkdir()
    ramps = [Image.linear_gradient("L").rotate(turn) for turn in (0, 90, 180)]
    photo = Image.merge("RGB", ramps).resize((400, 320))
    photo.save(tmp_path / "data" / "a.jpg")
    small = Options(widths=(64,), batch_size=2, augmentations=0)
    train(tmp_path / "data", tmp_path / "run", Budget(steps=1), small)
    export(tmp_path / "run", tmp_path / "m.onnx", fit=False)
    pipeline = Pipeline.load(tmp_path / "m.onnx", "cpu")
    assert (pipeline.spec.picture_shape, pipeline.spec.state_shape) == ((3, 128, 160), (32, 16, 20))
    through = np.asarray(pipeline.diffuse(photo, 0), float)
    assert np.abs(through - np.asarray(photo.resize((160, 128)))).mean() < 10


def test_a_student_and_a_fine_tuned_model_inherit_the_autoencoder(trained, tmp_path):
    distill(trained / "run", tmp_path / "student", Budget(steps=2))
    larger = Options(start_from=trained / "run", size=(16, 22), augmentations=0)
    train(trained / "data", tmp_path / "tuned", Budget(steps=2), larger)
    for run, size in (("student", (11, 8)), ("tuned", (22, 16))):
        export(tmp_path / run, tmp_path / f"{run}.onnx", fit=False)
        (image,) = Pipeline.load(tmp_path / f"{run}.onnx", "cpu").sample(seed=0, class_="blue")
        red, _, blue = np.asarray(image)[:, :4].mean((0, 1))
        assert image.size == size and blue > red + 60


def test_grey_pictures_stay_grey(tmp_path, options):
    (tmp_path / "data").mkdir()
    Image.linear_gradient("L").resize((8, 8)).save(tmp_path / "data" / "a.png")
    train(tmp_path / "data", tmp_path / "run", Budget(steps=1), options)
    train(tmp_path / "data", tmp_path / "run", Budget(steps=2), options)
    export(tmp_path / "run", tmp_path / "m.onnx", fit=False)
    pipeline = Pipeline.load(tmp_path / "m.onnx", "cpu")
    assert (
        error([pipeline.diffuse(tmp_path / "data" / "a.png", 0)], tmp_path / "data" / "a.png") == 0
    )


@pytest.mark.parametrize(
    ("found", "asked", "latent"),
    [
        (Survey((240, 320)), {}, True),
        (Survey((240, 320)), {"size": 128}, True),
        (Survey((64, 64)), {}, False),
        (Survey((64, 64)), {"latent": True}, True),
        (Survey((240, 320), photographic=False), {}, False),
        *(
            (Survey((240, 320)), asked, False)
            for asked in (
                {"latent": False},
                {"size": 48},
                {"preset": "paper"},
                {"alpha": True},
                {"widths": (32, 64)},
            )
        ),
    ],
)
def test_only_large_photographs_go_through_an_autoencoder_unasked(found, asked, latent):
    assert planning.wants_latents(found, Options(**asked)) == latent


def test_latents_get_a_lean_network_that_is_wider_for_no_more_arithmetic():
    spec = Spec(32, 16, 20, codec=Latents(8, (0.0,) * 32).for_pictures((3, 128, 160)))
    lean = checked_architecture(spec, Options(), 1e14, None)
    usual = sizing.choose_architecture(spec.state_shape, Options(), 1e14, None)
    costs = [
        flops(trace(random_unet(spec, each), signatures(spec)["denoiser"]))
        for each in (lean, usual)
    ]
    assert lean.widths[0] > usual.widths[0] and costs[0] <= costs[1]
    assert not checked_architecture(spec, Options(preset="paper"), 1e14, None).lean


@pytest.mark.parametrize(("attention", "expected"), [((), 1), ((0,), 3), ((1,), 2)])
def test_a_lean_network_has_attention_where_it_is_asked_for(attention, expected):
    unet = random_unet(lean=True, down_attention=attention, up_attention=attention)
    assert sum(layer.op == "attend" for layer in stored(unet).layers) == expected


def test_photos_are_learnt_at_128_px_in_minutes_and_larger_given_hours_but_never_enlarged():
    codec, ten_minutes = Latents(8, (0.0,) * 32), 1.2e14
    sizes = [
        sizing.choose_latent_size((3000, 4000), codec, ten_minutes * more) for more in (1, 60, 300)
    ]
    assert [min(size) for size in sizes] == [128, 256, 512]
    assert sizing.choose_latent_size((218, 178), codec, 1e20) == (218, 178)
