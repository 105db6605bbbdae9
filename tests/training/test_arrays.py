import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from scipy import ndimage

from ddpm_core.diffusion.noise import start_noise
from ddpm_core.errors import DdpmError
from ddpm_export.export import export
from ddpm_inference import Pipeline
from ddpm_training.data.dataset import read_pictures
from ddpm_training.data.periodicity import is_periodic
from ddpm_training.data.sources.find import find_source
from ddpm_training.options import Budget, Options
from ddpm_training.runs.trained import load_trained
from ddpm_training.train import train
from tests.support import model_of, succeed

SMALL = Options(widths=(16, 16), batch_size=16)
STACK = np.random.default_rng(0).normal(0, 1000, (4, 5, 9, 9)).astype(np.float32)
LAST = STACK.transpose(0, 2, 3, 1)


def one_each(folder, save, suffix):
    for index, each in enumerate(STACK):
        save(folder / f"{index}{suffix}", each)
    return folder


def saved(path, save, *arrays, **options):
    save(path, *arrays, **options)
    return path


WAYS = {
    "array": lambda folder: STACK,
    "channels last": lambda folder: LAST,
    "tensor": lambda folder: torch.tensor(STACK, requires_grad=True),
    "npy": lambda folder: saved(folder / "a.npy", np.save, np.asfortranarray(LAST)),
    "big-endian": lambda folder: saved(folder / "a.npy", np.save, STACK.astype(">f4")),
    "npz": lambda folder: saved(
        folder / "a.npz", np.savez_compressed, fields=STACK, times=np.ones(4)
    ),
    "folder of npy": lambda folder: one_each(folder, np.save, ".npy"),
    "hyperstack": lambda folder: saved(
        folder / "a.tif", tifffile.imwrite, STACK, imagej=True, metadata={"axes": "TCYX"}
    ),
    "folder of TIFF": lambda folder: one_each(
        folder,
        lambda path, each: tifffile.imwrite(
            path, each, photometric="minisblack", planarconfig="separate"
        ),
        ".tif",
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_arrays_keep_every_value_however_they_are_saved(tmp_path, way):
    (tmp_path / "data").mkdir()
    source = find_source(WAYS[way](tmp_path / "data"))
    assert np.array_equal(read_pictures(source, STACK.shape[1:], tmp_path).pixels, STACK)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((2, 16, 16, 16)), r"\(16, 16, 16\) could be first or last"),
        (np.zeros((2, 8, 12, 16)), "--channels-at"),
        (np.zeros((2, 70, 70, 70)), "1 to 64 channels"),
        (np.zeros((20, 20, 3)), r"shape is \(20, 20, 3\)"),
        (np.zeros((5, 5)), "shape is"),
        (np.zeros((0, 8, 8)), "empty"),
        (np.zeros((2, 8, 8), complex), "complex128"),
        (np.where(np.arange(4)[:, None, None, None] == 2, np.nan, STACK), "item 2 .* NaN"),
    ],
)
def test_an_array_that_cannot_be_understood_is_refused_with_its_cause(array, cause):
    with pytest.raises(DdpmError, match=cause):
        find_source(array)


def test_an_option_settles_where_the_channels_are():
    source = find_source(np.zeros((2, 8, 12, 16)), "last")
    assert source.picture(0).values.shape == (8, 12, 16)


def test_bytes_are_pictures_and_an_npz_of_ours_keeps_its_classes(tmp_path):
    succeed(
        "ddpm-infer", "--class", "Bag", "--class", "Coat", "--steps", 1, "-o", "a.npz", cwd=tmp_path
    )
    source = find_source(tmp_path / "a.npz")
    assert (source.codec, source.classes) == (None, ("Bag", "Coat"))
    pixels = read_pictures(source, (3, 28, 28), tmp_path, may_be_grey=True).pixels
    assert np.array_equal(pixels[:, 0], np.load(tmp_path / "a.npz")["images"][..., 0])


def test_channels_a_million_apart_come_back_in_their_own_units_and_unclipped(tmp_path):
    first, second = np.random.default_rng(0).standard_normal((2, 2000, 4, 4))
    data = np.stack([5e3 + 1e3 * first, 1e-3 * (0.8 * first + 0.6 * second)], -1)
    train(data, tmp_path / "run", Budget(steps=300), Options(widths=(16, 16), channels_at="last"))
    export(tmp_path / "run", tmp_path / "m.onnx", fit=False)
    for out, count in (("a.npz", 400), ("a.tif", 3), ("out", 1), ("a.png", 1)):
        succeed("ddpm-infer", "m.onnx", "-n", count, "--seed", 0, "-o", out, cwd=tmp_path)
    found = np.load(tmp_path / "a.npz")["images"]
    assert found.dtype == np.float64 and found.shape == (400, 4, 4, 2)
    standard = ((found - [5e3, 0]) / [1e3, 1e-3]).reshape(-1, 2)
    assert standard.mean(0) == pytest.approx(0, abs=0.1)
    assert np.cov(standard.T) == pytest.approx(np.array([[1, 0.8], [0.8, 1]]), abs=0.15)
    assert np.abs(standard).max() > 3
    for name, count in (("a.tif", 3), ("out/0000000.tif", 1)):
        with tifffile.TiffFile(tmp_path / name) as tiff:
            pages = np.array([page.asarray() for page in tiff.pages])
        np.testing.assert_allclose(pages / [1e3, 1e-3], found[:count] / [1e3, 1e-3], atol=1e-3)
    assert np.ptp(np.asarray(Image.open(tmp_path / "a.png")), axis=2).min() > 0


def test_arrays_pair_by_position_and_integers_come_back_as_integers(tmp_path):
    noisy = np.random.default_rng(0).normal(0, 3, (30, 3, 12, 12))
    counts = np.int16(1000 * noisy[:, 0] - 500 * noisy[:, 2])
    train(counts, tmp_path / "run", Budget(steps=5), SMALL, given=noisy)
    pipeline = Pipeline(model_of(load_trained(tmp_path / "run").unet), "cpu")
    np.save(tmp_path / "new.npy", new := noisy[0, :, :7] + 1)
    found = pipeline.arrays(given=tmp_path / "new.npy")[0, ..., 0]
    assert found.dtype == np.int16
    assert np.abs(found - (1000 * new[0] - 500 * new[2])).max() < 10
    tifffile.imwrite(tmp_path / "new.tif", new, photometric="minisblack", planarconfig="separate")
    from_npy, from_tiff = (pipeline.arrays(given=each, seed=0) for each in tmp_path.glob("new.*"))
    assert np.array_equal(from_npy, from_tiff)


@pytest.mark.parametrize("arrays", [True, False], ids=["arrays", "deep pictures"])
def test_a_spread_has_the_units_of_its_answers(tmp_path, arrays):
    given, answers = np.random.default_rng(0).normal(0, 1, (2, 6, 12, 12)).astype(np.float32)
    answers = 500 + 40 * answers
    if not arrays:
        (tmp_path / "data").mkdir()
        for index, each in enumerate(answers):
            tifffile.imwrite(tmp_path / "data" / f"{index}.tif", each)
    data = answers if arrays else tmp_path / "data"
    train(data, tmp_path / "run", Budget(steps=2), SMALL, given=given)
    pipeline = Pipeline(model_of(load_trained(tmp_path / "run").unet), "cpu")
    noise = start_noise(range(0, 8, 2), (1, 12, 12))
    samples = pipeline.arrays(given=given[0], noise=np.concatenate([noise, -noise]))
    _, spread = pipeline.mean(8, given=given[0], seed=0)
    assert spread.mean() == pytest.approx(samples.std(0).mean(), rel=0.02)


def test_fine_tuning_takes_the_new_arrays_units_and_needs_as_many_channels(tmp_path):
    train(STACK, tmp_path / "base", Budget(steps=2), SMALL)
    options = Options(start_from=tmp_path / "base", batch_size=4)
    train(300 + STACK / 1e4, tmp_path / "tuned", Budget(steps=2), options)
    found = Pipeline(model_of(load_trained(tmp_path / "tuned").unet), "cpu").arrays(8, seed=0)
    assert found.mean() == pytest.approx(300, abs=0.05) and 0.03 < found.std() < 0.3
    with pytest.raises(DdpmError, match="has 5 channels"):
        train(STACK[:, :2], tmp_path / "other", Budget(steps=2), options)


def smooth_fields(mode, count=40, side=16):
    white = np.random.default_rng(0).standard_normal((count, side, side))
    return ndimage.gaussian_filter(white, (0, 1.5, 1.5), mode=mode)


@pytest.mark.parametrize(
    ("fields", "periodic"),
    [
        (smooth_fields("wrap"), True),
        (smooth_fields("wrap", side=32)[:, :16, :16], False),
        (smooth_fields("wrap", side=32)[:, :, :16], False),
        (smooth_fields("reflect"), False),
        (np.pad(smooth_fields("reflect"), [(0, 0), (1, 1), (1, 1)]), False),
        (np.random.default_rng(0).standard_normal((40, 16, 16)), False),
    ],
)
def test_only_fields_that_go_on_across_both_edges_are_periodic(fields, periodic):
    assert is_periodic(fields[:, None]) == periodic


def test_a_model_of_periodic_fields_draws_no_seam_at_their_edges(tmp_path):
    train(smooth_fields("wrap", 2000), tmp_path / "run", Budget(steps=100), SMALL)
    pipeline = Pipeline(model_of(load_trained(tmp_path / "run").unet), "cpu")
    found = pipeline.arrays(32, seed=0)
    for axis in (1, 2):
        gaps = np.square(np.moveaxis(found - np.roll(found, 1, axis), axis, 0))
        assert gaps[0].mean() < 3.5 * gaps[1:].mean()
