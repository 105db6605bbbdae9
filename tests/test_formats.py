"""What users stored must open, whole, in every later release. These fixtures never change."""

import json
import shutil

import numpy as np
import pytest

from ddpm_core.errors import DdpmError
from ddpm_export.export import export
from ddpm_inference import Pipeline
from ddpm_training.data.sources.format_1 import format_1_source
from ddpm_training.options import Budget, Options
from ddpm_training.runs.trained import find_checkpoint, load_trained
from ddpm_training.train import train
from tests.support import ROOT, assert_same_pictures, idx

FIXTURES, FORMAT_2 = (ROOT / "tests" / "fixtures" / f"format-{each}" for each in (1, 2))
CASES = json.loads((FIXTURES / "cases.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_a_stored_model_gives_its_pictures(name):
    pipeline = Pipeline.load(FIXTURES / CASES[name]["model"], "cpu")
    assert_same_pictures(
        pipeline.sample(4, **CASES[name]["settings"]), np.load(FIXTURES / "pictures.npz")[name]
    )


@pytest.mark.parametrize("name", ["latents", "sprites", "deep", "pairs"])
def test_a_stored_model_of_each_codec_gives_its_results(name):
    stored = np.load(FORMAT_2 / "results.npz")
    given = stored["given"] if name == "pairs" else None
    found = Pipeline.load(FORMAT_2 / f"{name}.onnx", "cpu").arrays(4, seed=0, given=given)
    assert found.dtype == stored[name].dtype
    # A pixel on the edge between two labels or colours may fall either way.
    assert np.isclose(found, stored[name], rtol=0, atol=np.ptp(stored[name]) / 200).mean() > 0.99


def test_a_stored_run_of_latents_exports_to_the_same_pictures_and_resumes(tmp_path):
    export(FORMAT_2 / "run", tmp_path / "m.onnx", fit=False)
    found = Pipeline.load(tmp_path / "m.onnx", "cpu").sample(4, seed=0)
    assert_same_pictures(found, np.load(FORMAT_2 / "results.npz")["latents"])
    shutil.copytree(FORMAT_2 / "run", tmp_path / "run")
    options = Options(autoencoder="gone.safetensors", widths=(4, 4), patch=1)
    assert train(FIXTURES / "data", tmp_path / "run", Budget(steps=41), options).step == 41


def test_a_stored_run_exports_to_the_same_pictures_and_resumes(tmp_path):
    export(FIXTURES / "run", tmp_path / "m.onnx", fit=False)
    found = Pipeline.load(tmp_path / "m.onnx", "cpu").sample(4, **CASES["ddpm"]["settings"])
    assert_same_pictures(found, np.load(FIXTURES / "pictures.npz")["ddpm"])
    shutil.copytree(FIXTURES / "run", tmp_path / "run")
    assert (
        train(FIXTURES / "data", tmp_path / "run", Budget(steps=401), Options(widths=(8, 8))).step
        == 401
    )


def read_as_format_1(folder):
    source = format_1_source(folder, "")
    return source.fingerprint[:12], source.classes, np.flatnonzero(source.held_out(0)).tolist()


@pytest.mark.parametrize(
    ("copies", "released"),
    [
        ({"zip/pets/a": "a", "zip/pets/b": "b"}, ("1ad676221d0a", ("a", "b"), [])),
        ({"train/a": "a", "train/b": "b", "test/a": "b"}, ("7eb0254091e4", ("a", "b"), [0, 1, 2])),
        ({"training/a": "a", "testing/a": "b"}, ("e22ef2e28e29", ("testing", "training"), [])),
        ({"a/train": "a", "a/test": "b", "b/train": "b"}, ("70841d7a65e4", ("a", "b"), [])),
    ],
)
def test_a_run_of_format_1_finds_its_folder_as_that_release_did(tmp_path, copies, released):
    for place, original in copies.items():
        shutil.copytree(FIXTURES / "data" / original, tmp_path / place)
    assert read_as_format_1(tmp_path) == released


def test_a_run_of_format_1_finds_its_idx_files_as_that_release_did(tmp_path):
    pixels, labels = np.uint8(np.arange(40 * 64)).reshape(40, 8, 8), np.uint8([0, 1] * 20)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(idx(pixels))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(labels))
    assert read_as_format_1(tmp_path) == ("f6a35f6e0e33", ("0", "1"), [27, 39])
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(idx(~pixels[:4]))
    assert read_as_format_1(tmp_path) == ("cdbf5e2b83b9", ("0", "1"), [40, 41, 42, 43])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda whole: whole[:-100], "not a usable checkpoint"),
        (lambda whole: whole.replace(b'format\\": 1', b'format\\": 9'), "format 9; upgrade"),
        (lambda whole: whole.replace(b"ddpm-onnx", b"some-tool"), "ddpm-train did not write it"),
        (lambda whole: whole.replace(b'blocks\\": 1', b'blocks\\": 2'), "do not match"),
    ],
)
def test_a_damaged_checkpoint_is_refused_with_its_cause(tmp_path, damage, cause):
    (tmp_path / "a.safetensors").write_bytes(damage(find_checkpoint(FIXTURES / "run").read_bytes()))
    with pytest.raises(DdpmError, match=cause):
        load_trained(tmp_path / "a.safetensors")
