import io

import numpy as np
import pytest
from PIL import Image

from ddpm_core.images.animation import MAX_FRAMES, encode_animation
from ddpm_core.sampling.execution import Step, iterates
from ddpm_core.sampling.resolution import resolve
from ddpm_core.spec import Spec
from ddpm_inference import Pipeline
from ddpm_inference.output.film import Film
from tests.core import mixture


@pytest.fixture(scope="module")
def film():
    spec = Spec(1, 16, 16, prediction="x0")
    made, plan = Film(spec), resolve(spec, {"seed": 0, "sampler": "ddpm"})
    for each in iterates(plan, mixture.network):
        made.add(Step(each, plan, range(1), spec.codec))
        assert len(made.frames) <= MAX_FRAMES
    return made


def test_frames_keep_both_ends_and_crowd_where_the_picture_forms(film):
    t = np.array([frame.step.t for frame in film.frames])
    assert (t[0], t[-1]) == (999, 0)
    assert (t < 300).sum() > 3 * (t > 700).sum()


@pytest.mark.parametrize(("suffix", "kind"), [(".gif", "GIF"), (".webp", "WEBP"), (".apng", "PNG")])
def test_the_last_frame_is_the_picture_beside_itself(film, suffix, kind):
    image = Image.open(io.BytesIO(film.encode(suffix)))
    assert (image.format, image.n_frames) == (kind, MAX_FRAMES)
    image.seek(MAX_FRAMES - 1)
    zoom = image.height // 16
    last = np.asarray(image.convert("L"))[::zoom, ::zoom]
    assert np.array_equal(last[:, :16], film.frames[-1].sheets[0][0])
    assert np.array_equal(last[:, -16:], film.frames[-1].sheets[1][0])


def test_a_large_gif_keeps_each_frame_near_its_colours():
    sheets = [each.resize((400, 200)) for each in Pipeline.load("flowers", "cpu").sample(3, seed=0)]
    image = Image.open(io.BytesIO(encode_animation(".gif", sheets)))
    assert image.n_frames == len(sheets)
    for index, sheet in enumerate(sheets):
        image.seek(index)
        assert np.abs(np.float32(image.convert("RGB")) - np.float32(sheet)).mean() < 6
