import numpy as np
import pytest
from PIL import Image

from ddpm_inference import DdpmError
from tests.support import assert_same_pictures


def numbers(images):
    return np.array([np.asarray(image) for image in images], float)


def decibels(first, second):
    return 10 * np.log10(255**2 / max(np.mean((numbers(first) - numbers(second)) ** 2), 1e-9))


@pytest.fixture(scope="module")
def pictures(bundled):
    """From the stochastic sampler, so that no noise is known to lead to them."""
    return bundled.sample(
        4, seed=50, sampler="ddpm", steps=60, class_=["Trouser", "Pullover", "Sneaker", "Bag"]
    )


def test_a_fill_keeps_pixels_exactly_and_suits_them(bundled, pictures):
    mask = Image.new("L", (28, 28))
    mask.paste(255, (14, 0, 28, 28))
    fills, strangers = [], numbers(bundled.sample(16, seed=0))
    for picture in pictures:
        filled, original = (
            numbers(bundled.sample(2, image=picture, mask=mask, seed=0)),
            numbers([picture]),
        )
        assert (filled[..., :14] == original[..., :14]).all()
        assert (filled[0] != filled[1]).any()
        fills.append(
            np.abs(filled - original)[..., 14:].mean()
            / np.abs(strangers - original)[..., 14:].mean()
        )
    assert np.mean(fills) < 0.5


def test_variations_stray_further_with_strength(bundled, pictures):
    found = [
        bundled.sample(4, image=pictures[1], strength=each, seed=0) for each in (0, 0.1, 0.4, 1)
    ]
    closeness = [decibels(each, pictures[1:2]) for each in found]
    assert closeness[0] > 100
    assert closeness == sorted(closeness, reverse=True)
    assert closeness[1] > closeness[3] + 6


@pytest.mark.parametrize("settings", [{}, {"class_": "Bag"}, {"sampler": "ddim", "steps": 50}])
def test_a_picture_comes_back_from_its_noise(bundled, pictures, settings):
    for picture in pictures[2:]:
        noise = bundled.invert(picture, **settings)
        assert 0.5 < noise.std() < 1.5
        assert decibels(bundled.sample(noise=noise, **settings), [picture]) >= 35


def test_an_interpolation_starts_and_ends_at_its_seeds_and_moves_steadily(bundled):
    found = bundled.interpolate(0, 1, 9)
    assert_same_pictures([found[0], found[-1]], bundled.sample(2, seed=0))
    whole = np.abs(numbers(found[:1]) - numbers(found[-1:])).mean()
    assert np.abs(np.diff(numbers(found), axis=0)).mean(axis=(1, 2)).max() < 0.7 * whole


def test_an_interpolation_of_pictures_ends_at_them(bundled, pictures):
    found = bundled.interpolate(pictures[0], pictures[1], 3)
    assert decibels([found[0], found[-1]], pictures[:2]) >= 35


def test_the_forward_process_has_the_papers_moments(bundled):
    flat = Image.new("L", (99, 70), 191)
    noised = numbers(bundled.diffuse(flat, 60, seed) for seed in range(8)) / 127.5 - 1
    bar = np.prod(1 - np.linspace(1e-4, 0.02, 1000)[:60])
    assert (noised.mean(), noised.std()) == pytest.approx(
        (0.498 * bar**0.5, (1 - bar) ** 0.5), abs=0.01
    )
    assert (numbers([bundled.diffuse(flat, 0)]) == 191).all()


def test_a_noisy_sampler_cannot_invert(bundled, pictures):
    with pytest.raises(DdpmError, match="adds no noise"):
        bundled.invert(pictures[0], sampler="ddpm")
