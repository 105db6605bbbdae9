import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpm_core.codecs.labels import Labels
from ddpm_core.codecs.standardised import Standardised
from ddpm_core.network import Inputs
from ddpm_core.sampling.answers import mean_and_deviation
from ddpm_core.sampling.tiles import spans, tiled

RANDOM = np.random.default_rng(0)


@given(st.integers(1, 60), st.integers(1, 16), st.integers(0, 8), st.sampled_from([1, 2, 4]))
def test_tiles_cover_an_axis_once_and_start_on_the_stride(length, size, overlap, stride):
    total = np.zeros(length * stride)
    for place, weights in spans(length * stride, size * stride, overlap, stride):
        assert place.start % stride == 0
        total[place] += weights
    assert total == pytest.approx(1)


def test_a_function_of_single_pixels_gives_the_same_in_tiles_as_whole():
    x, told = RANDOM.standard_normal((2, 3, 2, 21, 34)).astype(np.float32)
    inputs, sizes = Inputs(x=x, given=told, t=np.float32([1, 2, 3])), set()

    def function(inputs):
        sizes.add(inputs["x"].shape[2:])
        return inputs["x"] * inputs["t"][:, None, None, None] + inputs["given"]

    found = tiled(function, (8, 12), 2, 1, at_once=5)(inputs)
    assert sizes == {(8, 12)}
    np.testing.assert_allclose(found, function(inputs), atol=1e-5)


def test_tiles_that_disagree_are_blended_without_a_step():
    def function(inputs):
        return inputs["x"] * 0 + inputs["x"][..., :1, :1]  # each tile's own place

    ramp = np.arange(120, dtype=np.float32).reshape(1, 1, 1, -1)
    found = tiled(function, (1, 64), 8, 1, 1)(Inputs(x=ramp))[0, 0, 0]
    assert (found[0], found[-1]) == (0, 56)
    assert np.diff(found).max() == pytest.approx(56 / 8)


def test_the_running_mean_and_deviation_are_numpys():
    values = RANDOM.normal(5, 2, (7, 2, 3, 3)).astype(np.float32)
    mean, deviation = mean_and_deviation(
        np.split(values.copy(), [1, 4]), Standardised.unscaled(2, "float32")
    )
    np.testing.assert_allclose([mean[0], deviation[0]], [values.mean(0), values.std(0)], rtol=1e-5)


def test_an_even_vote_among_labels_goes_to_the_first_sample_and_no_other_vote_does():
    codec, votes = Labels(((0,), (255,))), np.ones((8, 1, 2, 50))
    votes[4:, :, 0] = votes[3:, :, 1] = -1
    samples = np.float32(0.95 * votes + RANDOM.normal(0, 0.01, votes.shape))
    ((even, lost),) = codec.finished(mean_and_deviation([samples], codec)[0])[0]
    assert (set(even), set(lost)) == ({255}, {0})


def test_samples_that_choose_one_label_agree_however_sure_each_is():
    samples = np.float32([[0.9, 0.1, 0.2], [0.6, 0.1, -0.9], [1.1, -1, 0.2], [0.2, 0.1, -0.9]])
    codec = Labels(((0,), (7,)))
    mean, deviation = mean_and_deviation([samples[:, None, None]], codec)
    assert codec.decode(mean).ravel().tolist() == [7, 7, 7]
    assert codec.spread(deviation).ravel().tolist() == [0, 221, 255]
