import shlex

import numpy as np

from ddpm_inference import Pipeline
from ddpm_inference.model.model import BUNDLED_FOLDER
from tests.support import assert_same_pictures, read_folder, record_in, succeed


def test_every_bundled_model_has_a_card():
    models, cards = ({each.stem for each in BUNDLED_FOLDER.glob(f"*.{s}")} for s in ("onnx", "md"))
    assert models == cards == {"fashion-mnist", "flowers"}


def test_sunflowers_are_yellower_than_roses():
    pipeline = Pipeline.load("flowers", "cpu")
    sunflowers, roses = (
        pipeline.arrays(6, class_=name, seed=0, steps=5) for name in ("sunflowers", "roses")
    )
    assert sunflowers.shape == (6, 128, 128, 3)
    yellow = [np.mean(each[..., :2].min(-1) / 2 > each[..., 2]) for each in (sunflowers, roses)]
    assert yellow[0] > 2 * yellow[1]


def test_a_picture_of_a_bundled_model_records_a_command_that_works_anywhere(tmp_path):
    succeed("ddpm-infer", "flowers", "--steps", 3, cwd=tmp_path)
    (picture,) = tmp_path.glob("out/*.png")
    words = shlex.split(record_in(picture)["command"])
    assert words[:2] == ["ddpm-infer", "flowers"]
    succeed(*words, "-o", "again", cwd=tmp_path)
    assert_same_pictures(read_folder(tmp_path / "again"), read_folder(tmp_path / "out"))
