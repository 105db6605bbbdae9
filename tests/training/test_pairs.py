import json
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage, stats

from ddpm_core.diffusion.noise import start_noise
from ddpm_core.errors import DdpmError
from ddpm_core.sampling import answers
from ddpm_export.export import export
from ddpm_inference import Pipeline
from ddpm_training.evaluation import fidelity
from ddpm_training.evaluation.pairs import evaluate_pairs
from ddpm_training.options import Budget, Options
from ddpm_training.runs.checkpoint import read_tensors
from ddpm_training.runs.trained import find_checkpoint, load_trained
from ddpm_training.train import train
from tests.support import assert_same_pictures, model_of, record_in, refusal, succeed

SMALL = Options(widths=(16, 16), batch_size=8, size=16, patch=1)


def blobs(seed, size=(40, 52), channels=3):
    smooth = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(*size, channels)), (3, 3, 0)
    )
    return np.uint8(np.clip(128 + 50 * smooth / smooth.std(), 0, 255))


def labels_of(picture):
    """0, 1 or 2: the strongest colour of the pixel to the right, which a flip must not swap."""
    return np.uint8(np.pad(picture, [(0, 0), (0, 1), (0, 0)], "edge")[:, 1:].argmax(2))


def write_pairs(folder, seeds):
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for seed in seeds:
        picture = blobs(seed, (30 + seed, 52))
        Image.fromarray(picture).save(folder / "images" / f"{seed}.bmp")
        Image.fromarray(labels_of(picture)).save(folder / "masks" / f"{seed}.png")
    return folder


@pytest.fixture(scope="module")
def segmenter(tmp_path_factory):
    folder = write_pairs(tmp_path_factory.mktemp("pairs"), range(6))
    train(folder / "masks", folder / "run", Budget(steps=250), SMALL, given=folder / "images")
    export(folder / "run", folder / "model.onnx", fit=False)
    return folder


@pytest.fixture(scope="module")
def pipeline(segmenter):
    return Pipeline.load(segmenter / "model.onnx", "cpu")


@pytest.fixture(scope="module")
def upscaler(segmenter):
    train(
        segmenter / "images",
        segmenter / "up",
        Budget(steps=30),
        replace(SMALL, task="upscale4", patch=2),
    )
    return Pipeline(model_of(load_trained(segmenter / "up").unet), "cpu")


@pytest.mark.parametrize("size", [(9, 7), (16, 16), (45, 70)])
def test_a_picture_of_any_size_is_answered_at_that_size_in_the_labels_own_values(pipeline, size):
    picture = blobs(99, (45, 70))[: size[0], : size[1]]
    (found,) = map(np.asarray, pipeline.sample(given=picture, seed=0))
    assert found.shape == size and set(np.unique(found)) <= {0, 1, 2}
    assert np.mean(found == labels_of(picture)) > (0.8 if min(size) >= 16 else 0.6)


def test_blocks_give_the_answer_that_one_run_would(upscaler, monkeypatch):
    picture = blobs(7, (12, 40))
    whole = upscaler.arrays(2, given=picture, seed=5)
    monkeypatch.setattr(answers, "BLOCK", 64)
    in_blocks = upscaler.arrays(2, given=picture, seed=5)
    assert whole.shape == in_blocks.shape == (2, 48, 160, 3)
    apart = np.abs(whole.astype(int) - in_blocks).mean()
    assert 0 < apart < np.abs(whole[0].astype(int) - whole[1]).mean() / 4


def test_a_picture_just_over_a_block_is_not_sampled_several_times(upscaler, monkeypatch):
    def sampled(part, network, own=answers.iterates):
        areas.append(part.noise[0, 0].size)
        return own(part, network)

    areas = []
    monkeypatch.setattr(answers, "BLOCK", 128)
    monkeypatch.setattr(answers, "iterates", sampled)
    assert upscaler.arrays(given=blobs(7, (33, 35)), steps=1).shape == (1, 132, 140, 3)
    assert len(areas) == 4
    assert sum(areas) < 1.7 * 132 * 140


def test_an_upscaler_starts_from_bicubic(upscaler):
    small = Image.fromarray(blobs(7, (48, 48))).resize((12, 12), Image.Resampling.BICUBIC)
    mean, spread = upscaler.mean(given=small, seed=0)
    bicubic = small.resize((48, 48), Image.Resampling.BICUBIC)
    assert np.abs(mean.astype(int) - np.asarray(bicubic)).mean() < 6
    noise = start_noise(range(0, 8, 2), (3, 48, 48))
    samples = upscaler.arrays(given=small, noise=np.concatenate([noise, -noise]))
    assert_same_pictures([mean, spread], [samples.mean(0).round(), samples.std(0).round()])
    assert_same_pictures(list(upscaler.denoise(given=small, seed=0))[-1].images, samples[:1])


def test_a_mean_depends_less_on_its_seed_than_that_of_independent_samples(upscaler):
    small = blobs(7, (8, 8))
    ours = [upscaler.mean(4, given=small, seed=seed)[0].astype(float) for seed in (0, 10)]
    plain = [upscaler.arrays(4, given=small, seed=seed).mean(0) for seed in (0, 10)]
    assert np.abs(np.subtract(*ours)).mean() < np.abs(np.subtract(*plain)).mean() / 2


def test_a_colouriser_takes_any_picture_and_keeps_its_brightness(segmenter, tmp_path):
    train(
        segmenter / "images", tmp_path / "run", Budget(steps=60), replace(SMALL, task="colourise")
    )
    grey = Image.fromarray(blobs(9)).convert("L")
    pipeline = Pipeline(model_of(load_trained(tmp_path / "run").unet), "cpu")
    (found,) = pipeline.sample(given=grey, seed=0)
    assert np.ptp(np.asarray(found), axis=2).mean() > 10
    assert np.abs(np.asarray(found.convert("L"), int) - np.asarray(grey)).mean() < 15


def test_the_command_names_answers_after_their_pictures_and_records_how(
    segmenter, pipeline, tmp_path
):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    for name in ("a.b.jpg", "deep/c.png"):
        Image.fromarray(blobs(1, (20, 24))).save(tmp_path / "in" / name)
    shutil.copy(segmenter / "model.onnx", tmp_path)
    command = "ddpm-infer", "model.onnx", "--given", "in", "--seed", 4
    succeed(*command, "--mean", "-n", 3, cwd=tmp_path)
    succeed(*command, "-n", 2, "-o", "in/each", cwd=tmp_path)
    written = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.png"))
    assert written == [
        *("in/deep/c.png", "in/each/a.b-1.png", "in/each/a.b-2.png"),
        *("in/each/deep/c-1.png", "in/each/deep/c-2.png"),
        *("out/a.b-spread.png", "out/a.b.png", "out/deep/c-spread.png", "out/deep/c.png"),
    ]
    expected = pipeline.mean(3, given=tmp_path / "in/deep/c.png", seed=4)
    for name, picture in zip(("c.png", "c-spread.png"), expected, strict=True):
        assert np.array_equal(Image.open(tmp_path / "out/deep" / name), picture[..., 0])
    second = tmp_path / "in/each/deep/c-2.png"
    succeed(*shlex.split(record_in(second)["command"]), "-o", "again.png", cwd=tmp_path)
    assert np.array_equal(Image.open(tmp_path / "again.png"), Image.open(second))
    assert "--overwrite" in refusal(*command, cwd=tmp_path)
    assert "is a given picture" in refusal(
        *command[:3], "in/deep", "-o", "in/deep", "--overwrite", cwd=tmp_path
    )


def test_one_broken_picture_is_named_and_the_others_are_answered(segmenter, tmp_path):
    (tmp_path / "a.png").write_text("text")
    Image.fromarray(blobs(1, (8, 8))).save(tmp_path / "b.png")
    assert "a.png" in refusal("ddpm-infer", segmenter / "model.onnx", "--given", ".", cwd=tmp_path)
    assert [path.name for path in tmp_path.glob("out/*")] == ["b.png"]


def test_a_given_picture_is_needed_by_these_models_and_by_no_other(pipeline, bundled):
    with pytest.raises(DdpmError, match="name one with --given"):
        pipeline.sample()
    with pytest.raises(DdpmError, match="not trained on pairs"):
        bundled.sample(given=blobs(0))


def test_pairs_that_do_not_match_are_named_before_training(tmp_path):
    def refused(data="masks", given="images"):
        with pytest.raises(DdpmError) as caught:
            train(
                tmp_path / data, tmp_path / "run", Budget(steps=1), given=given and tmp_path / given
            )
        return str(caught.value)

    write_pairs(tmp_path, range(3))
    assert "masks --given .../images" in refused(".", None)
    Image.new("RGB", (52, 9)).save(tmp_path / "images" / "2.bmp")
    assert "2 is 32x52 and its given picture is 9x52" in refused()
    (tmp_path / "images" / "2.bmp").rename(tmp_path / "images" / "1.png")
    assert "no picture for 2" in refused()
    (tmp_path / "masks" / "2.png").unlink()
    assert "several files are called 1" in refused()


def test_a_run_of_pairs_resumes_exactly_and_only_with_its_given_pictures(tmp_path):
    write_pairs(tmp_path, range(3))

    def go(run, steps):
        train(
            tmp_path / "masks",
            tmp_path / run,
            Budget(steps=steps),
            SMALL,
            given=tmp_path / "images",
        )
        return read_tensors(find_checkpoint(tmp_path / run))

    go("parts", 2)
    torch.testing.assert_close(go("parts", 4), go("whole", 4), rtol=0, atol=0)
    preview = np.asarray(Image.open(next(tmp_path.glob("whole/previews/*"))))
    assert preview.shape[0] / preview.shape[1] == pytest.approx(3 / 6, abs=0.02)
    Image.fromarray(blobs(50, (30, 52))).save(tmp_path / "images" / "0.bmp")
    with pytest.raises(DdpmError, match=r"changed: the given 0\.bmp"):
        go("parts", 5)


def test_samplers_are_fitted_on_the_runs_own_given_pictures(
    segmenter, upscaler, tmp_path, monkeypatch
):
    monkeypatch.setattr("ddpm_export.fitting.STEP_COUNTS", (2,))
    monkeypatch.setattr("ddpm_export.fitting.PATIENCE", 0)
    export(segmenter / "up", tmp_path / "m.onnx", fit=True)
    fitted, picture = Pipeline.load(tmp_path / "m.onnx", "cpu"), blobs(3, (8, 8))
    own, general, converged = (
        fitted.arrays(4, given=picture, seed=0, sampler=sampler, steps=steps).astype(int)
        for sampler, steps in (("fitted", 2), ("multistep", 2), ("multistep", 40))
    )
    assert np.abs(own - converged).mean() < np.abs(general - converged).mean()


def test_scores_are_of_unseen_pairs_and_beside_the_trivial_answer(
    segmenter, pipeline, upscaler, tmp_path
):
    write_pairs(tmp_path, range(10, 12))
    words = "ddpm-eval", segmenter / "model.onnx", "masks", "--given", "images", "-n", 4
    assert "The spread" in succeed(*words, cwd=tmp_path).stdout
    found = json.loads((tmp_path / "eval" / "scores.json").read_text())
    assert found["pairs"] == 2 and found["spread_and_error"] > 0.1
    assert found["scores"]["mean of 4"]["Dice"] > 0.8
    with pytest.raises(DdpmError, match="learnt from all"):
        evaluate_pairs(pipeline, segmenter / "masks", segmenter / "images")

    (tmp_path / "one").mkdir()
    (truth := Image.fromarray(blobs(3, (32, 32)))).save(tmp_path / "one" / "a.png")
    bicubic = truth.resize((8, 8)).resize((32, 32))
    error = np.mean((np.asarray(bicubic, float) - np.asarray(truth)) ** 2)
    scores = evaluate_pairs(upscaler, tmp_path / "one", n=2).scores
    assert scores["bicubic"]["PSNR"] == pytest.approx(10 * np.log10(255**2 / error), abs=0.2)


def test_the_measures_are_the_textbook_ones():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 1, 1, 30, 30))
    flat = np.zeros_like(a)
    assert fidelity.ssim(a, a) == pytest.approx(1) and abs(fidelity.ssim(a, b)) < 0.15
    assert fidelity.ssim(flat, flat + 0.5) == pytest.approx((3 + 0.0004) / (3.25 + 0.0004))
    assert fidelity.dice(np.array([0, 1, 1, 2]), np.array([0, 1, 0, 2]), 0) == pytest.approx(5 / 6)
    tied, other = a.round(1).ravel(), (a + b).ravel()
    assert fidelity.rank_correlation(tied, other) == pytest.approx(stats.spearmanr(tied, other)[0])
