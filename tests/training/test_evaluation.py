import json
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import linalg, stats
from torch_fidelity import feature_extractor_inceptionv3 as fidelity

from ddpm_core.errors import DdpmError
from ddpm_core.images.pixels import to_bytes
from ddpm_core.spec import Spec
from ddpm_inference import Pipeline
from ddpm_training.cli.evaluate import command
from ddpm_training.data.dataset import Pictures
from ddpm_training.evaluation import copies, distances, features
from ddpm_training.evaluation.evaluate import evaluate
from ddpm_training.evaluation.likelihood import bits_per_dimension
from tests.support import (
    CLASSES,
    model_of,
    random_unet,
    refusal,
    start,
    succeed,
    wait_until,
    write_pictures,
)

RANDOM = np.random.default_rng(0)
A, B = RANDOM.standard_normal((2, 400, 6))


def test_the_frechet_distance_is_the_textbook_formula():
    other = B @ RANDOM.standard_normal((6, 6)) + 1
    first, second = np.cov(A.T), np.cov(other.T)
    expected = np.sum((A.mean(0) - other.mean(0)) ** 2) + np.trace(
        first + second - 2 * linalg.sqrtm(first @ second).real
    )
    assert distances.frechet_distance(A, other) == pytest.approx(expected)


def test_the_kernel_distance_is_the_sum_over_pairs():
    a, b = A[:5], B[:4] + 1

    def mean(first, second):
        pairs = [(x @ y / 6 + 1) ** 3 for x in first for y in second if not np.array_equal(x, y)]
        return np.mean(pairs)

    assert distances.kernel_distance(a, b) == pytest.approx(
        mean(a, a) + mean(b, b) - 2 * mean(a, b)
    )


def test_a_dropped_mode_costs_recall_and_not_precision():
    real = np.concatenate([A[:200], A[200:] + 50])
    precision, recall = distances.precision_and_recall(B, real)
    assert precision > 0.85
    assert 0.4 < recall <= 0.5


def test_copies_are_found_even_mirrored_and_new_pictures_are_not():
    pixels = RANDOM.integers(0, 250, (5000, 1, 6, 6), np.uint8)
    pictures = Pictures(pixels, np.zeros(5000), (), np.arange(4990), np.arange(0))
    indices, apart = copies.nearest(
        np.stack([pixels[4500] + 3, pixels[7][..., ::-1], pixels[4995]]), pictures
    )
    assert indices[:2, 0].tolist() == [4500, 7]
    assert copies.copied(apart).tolist() == [True, True, False]


def test_the_bound_of_a_perfect_model_is_just_above_the_datas_entropy():
    spread, spec = 0.2, Spec(1, 16, 16, prediction="x0", variance="beta")

    def exact(inputs):
        x, t = inputs["x"], inputs["t"]
        signal, noise = (
            f(t + 1).reshape(-1, 1, 1, 1)
            for f in (spec.schedule.signal_scale, spec.schedule.noise_scale)
        )
        return (x * signal * spread**2 / (signal**2 * spread**2 + noise**2)).astype(np.float32)

    entropy = (stats.norm(0, spread * 127.5).entropy()) / np.log(2)
    bits = bits_per_dimension(
        exact, spec, to_bytes(RANDOM.normal(0, spread, (200, *spec.state_shape)))
    )
    assert entropy - 0.03 < bits < entropy + 0.15


@pytest.mark.parametrize(("answer", "fixed"), [(-1, "posterior"), (1, "beta")])
def test_a_learned_variance_at_either_end_has_the_bound_of_that_fixed_one(answer, fixed):
    spec, pixels = Spec(1, 4, 4, variance=fixed), RANDOM.integers(0, 256, (70, 1, 4, 4), np.uint8)

    def both(inputs):
        return np.concatenate([inputs["x"], np.full_like(inputs["x"], answer)], 1)

    expected = bits_per_dimension(lambda inputs: inputs["x"], spec, pixels)
    learned = bits_per_dimension(both, replace(spec, variance="learned"), pixels)
    assert learned == pytest.approx(expected, rel=1e-5)


@pytest.fixture
def split(tmp_path, monkeypatch):
    """Pictures with a test split, and their top rows in place of DINOv2's slow features."""
    monkeypatch.setattr(features, "load_dinov2", lambda *_: lambda each, _: each[:, 0, 0] / 255)
    write_pictures(tmp_path / "data" / "train", 4, (12, 8))
    write_pictures(tmp_path / "data" / "test", 6, (12, 8), seed=1)
    return tmp_path / "data"


def test_the_bound_takes_its_own_count_and_the_samplers_variance(tiny, split):
    def bound(pipeline, **options):
        result = evaluate(pipeline, split, 4, sampler="ddpm", steps=1, **options)
        return result.about["likelihood_pictures"], result.bits_per_dimension

    pipeline = Pipeline.load(tiny, "cpu")
    count, bits = bound(pipeline, likelihood_count=5)
    assert count == 5
    assert bound(pipeline, likelihood_count=5, variance="beta")[1] < bits
    assert bound(pipeline, likelihood_count=0) == (0, None)
    needing_class = Pipeline(model_of(random_unet(replace(CLASSES, guidance=None))), "cpu")
    assert bound(needing_class) == (0, None)


def test_real_pictures_are_judged_at_their_own_size_and_not_at_a_small_models(
    tiny, tmp_path, monkeypatch
):
    def extract(pictures, _):
        shown.append(np.array([pictures[index] for index in range(len(pictures))]))
        return shown[-1][:, 0, 0, :12] / 255

    shown = []
    monkeypatch.setattr(features, "load_dinov2", lambda *_: extract)
    files = write_pictures(tmp_path / "train", 4, (36, 24)).iterdir()
    real = {np.asarray(Image.open(path)).transpose(2, 0, 1).tobytes() for path in files}
    assert evaluate(Pipeline.load(tiny, "cpu"), tmp_path, 4, steps=1).about["real_size"] == (24, 36)
    reference, samples = shown
    assert {each.tobytes() for each in reference} == real
    assert samples.shape == (4, 3, 8, 12)


def stand_in_inception(path, monkeypatch):
    """Random weights, scaled so that a signal gets through, where torch-fidelity caches its own."""
    with monkeypatch.context() as patch:
        patch.setattr(fidelity, "load_state_dict_from_url", lambda *_, **__: None)
        patch.setattr(fidelity.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        torch.manual_seed(0)
        network = fidelity.FeatureExtractorInceptionV3("stand-in", ["2048", "logits_unbiased"])
    for weight in network.parameters():
        weight *= 6**0.5 if weight.ndim > 1 else 1
    torch.save(network.state_dict(), path)
    return network


def test_the_inception_scores_follow_their_formulas(tiny, split, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    cached = tmp_path / "hub" / "checkpoints" / fidelity.URL_INCEPTION_V3.rpartition("/")[2]
    cached.parent.mkdir(parents=True)
    cached.write_text("cut short")
    options = {"out": tmp_path, "settings": {"steps": 1}, "inception": True, "likelihood_count": 0}
    with pytest.raises(DdpmError, match="the Inception weights cannot be"):
        command([str(tiny), str(split)], 4, **options)

    network = stand_in_inception(cached, monkeypatch)
    command([str(tiny), str(split)], 4, **options)
    scores = json.loads((tmp_path / "scores.json").read_text())["inception"]
    assert f"FID {scores['fid']:.2f}" in capsys.readouterr().out
    sets = Pipeline.load(tiny).sample(4, steps=1, seed=0), map(Image.open, split.glob("train/*"))
    (seen, logits), (real, _) = (
        network(torch.tensor(np.stack(list(each))).permute(0, 3, 1, 2)) for each in sets
    )
    assert scores["fid"] == pytest.approx(
        distances.frechet_distance(seen.numpy(), real.numpy()), 1e-3
    )
    assert scores["kid"] == pytest.approx(
        distances.kernel_distance(seen.numpy(), real.numpy()), 1e-2
    )
    halves = logits.double().softmax(1).numpy()[np.random.RandomState(2020).permutation(4)]
    gains = [stats.entropy(p, p.mean(0), axis=1).mean() for p in np.split(halves, 2)]
    assert np.mean(np.expm1(gains)) == pytest.approx(scores["inception_score"] - 1, 1e-2)


def test_the_command_ranks_a_models_own_kind_of_picture_above_a_blur(bundled, tmp_path):
    for index, image in enumerate(bundled.sample(60, seed=1000, steps=8)):
        folder = tmp_path / "data" / ("test" if index < 6 else "train")
        folder.mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{index}.png")
    table = succeed("ddpm-eval", "data", "-n", 16, "--steps", 1, cwd=tmp_path).stdout
    assert "real, held out" in table and "not Inception FID" in table
    good = json.loads(succeed("ddpm-eval", "data", "-n", 16, "--json", cwd=tmp_path).stdout)
    blurred = json.loads((tmp_path / "eval" / "scores.json").read_text())
    assert [(row["pictures"], row["count"]) for row in good["scores"]] == [
        ("samples", 16),
        ("samples", 6),
        ("real, held out", 6),
    ]
    assert good["scores"][0]["frechet"] < blurred["scores"][0]["frechet"]
    assert 1 < good["bits_per_dimension"] < 8
    assert Image.open(tmp_path / "eval" / "nearest-2.png").width > 300


def test_a_full_disk_or_a_signal_keeps_earlier_scores_and_leaves_no_scratch(data, tmp_path):
    def files():
        return [(path.name, path.read_text()) for path in (tmp_path / "eval").iterdir()]

    for name in ("eval", "scratch"):
        (tmp_path / name).mkdir()
    (tmp_path / "eval" / "scores.json").write_text("earlier")
    places = {"cwd": tmp_path, "env": {"TMPDIR": str(tmp_path / "scratch")}}
    with start("ddpm-eval", data, "-n", 10_000, **places) as process:
        wait_until(lambda: any(tmp_path.glob("scratch/*/pictures.json")))
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert not any(tmp_path.glob("scratch/*/pictures.*"))
    assert files() == [("scores.json", "earlier")]
    # There is room for the decoded pictures, but not for the sheet.
    assert "nearest-2.png" in refusal("ddpm-eval", data, "-n", 36, file_bytes=20_000, **places)
    assert files() == [("scores.json", "earlier")]
