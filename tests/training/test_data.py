import contextlib
import gzip
import io
import logging
import shutil

import datasets
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ddpm_core.errors import DdpmError
from ddpm_training.config import sizing
from ddpm_training.data import cache, dataset
from ddpm_training.data.augmentation import Versions
from ddpm_training.data.batches import draw_batch
from ddpm_training.data.dataset import read_pictures
from ddpm_training.data.examples import examples_of
from ddpm_training.data.sources.find import find_source
from ddpm_training.data.survey import survey
from tests.support import idx, write_pictures

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 6, 5), np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 3 + 1


def test_a_folder_as_people_have_it(tmp_path, caplog):
    root = tmp_path / "my photos" / "unzipped"
    write_pictures(root / "cafe\u0301s" / "2019" / "deep", 3, (12, 9))
    write_pictures(root / "dogs", 2, (20, 30))
    write_pictures(root / ".thumbnails", 5)
    (root / "dogs" / "0.png").rename(root / "dogs" / "LOUD.PNG")
    (root / "dogs" / "._1.png").write_bytes(b"resource fork")
    (root / "dogs" / "notes.txt").write_text("good boys")
    (root / "dogs" / "07.jpg").write_bytes(b"\xff\xd8\xff")
    (root / "dogs" / "loop").symlink_to(root)
    source = find_source(root.parent)
    with caplog.at_level(logging.WARNING, "ddpm"):
        pictures = read_pictures(source, (3, 8, 8), tmp_path, may_be_grey=True)
    assert (pictures.classes, pictures.class_counts, source.notes) == (
        ("cafés", "dogs"),
        (3, 2),
        ["1 other files"],
    )
    assert pictures.pixels.shape == (5, 3, 8, 8)
    assert "07.jpg cannot be read" in caplog.text


@pytest.mark.parametrize(("mode", "asked", "channels"), [("RGB", 3, 1), ("RGBA", 4, 2)])
def test_grey_pictures_saved_in_colour_give_one_channel(tmp_path, mode, asked, channels):
    for index, pixels in enumerate(PIXELS[:3]):
        Image.fromarray(pixels).convert(mode).save(tmp_path / f"{index}.png")
    pictures = read_pictures(find_source(tmp_path), (asked, 6, 5), tmp_path, may_be_grey=True)
    assert pictures.pixels.shape[1] == channels
    assert np.array_equal(pictures.pixels[:, 0], PIXELS[:3])


def test_pictures_are_decoded_once_in_order_and_mapped_from_disk(tmp_path, monkeypatch):
    source = find_source(write_pictures(tmp_path / "data", 100))
    first = read_pictures(source, (3, 8, 8), tmp_path)
    assert np.array_equal(
        first.pixels[-1].transpose(1, 2, 0), Image.open(tmp_path / "data" / "99.png")
    )
    monkeypatch.delattr(cache, "load")
    assert isinstance(read_pictures(source, (3, 8, 8), tmp_path).pixels, np.memmap)


@pytest.mark.parametrize("files", [[], ["a.txt"], ["a.png"]])
def test_a_set_with_no_readable_picture_is_an_error(tmp_path, files):
    for name in files:
        (tmp_path / name).write_text("text")
    with pytest.raises(DdpmError, match="pictures"):
        survey(find_source(tmp_path))


def test_small_pictures_keep_their_size_and_large_ones_grow_with_the_time():
    assert sizing.choose_size((28, 50), 1e12) == (28, 50)
    sizes = [sizing.choose_size((3000, 4000), work) for work in (1e13, 1e15, 1e17)]
    assert sizes[0] == (28, 36)
    assert sizes[0] < sizes[1] < sizes[2]


def test_an_epoch_shows_each_picture_once_even_with_fewer_than_a_batch():
    pictures = dataset.Pictures(PIXELS[:, None], np.arange(30), (), np.arange(5), np.arange(0))
    batch = draw_batch(
        examples_of(pictures, pictures.codec, Versions()), 15, 0, 0, torch.device("cpu")
    )
    assert np.bincount(batch.labels).tolist() == [3] * 5
    np.testing.assert_allclose(batch.clean[:, 0], PIXELS[batch.labels] / 127.5 - 1, atol=1e-6)


@pytest.mark.parametrize("pack", [gzip.compress, bytes])
def test_idx_files_are_read_packed_or_not(tmp_path, pack):
    for name, array in {
        "train-images-idx3": PIXELS,
        "train-labels-idx1": LABELS,
        "t10k-images-idx3": ~PIXELS[:4],
    }.items():
        (tmp_path / f"{name}-ubyte.gz").write_bytes(pack(idx(array)))
    pictures = read_pictures(find_source(tmp_path), (3, 6, 5), tmp_path, may_be_grey=True)
    assert np.array_equal(pictures.pixels[pictures.training, 0], PIXELS)
    assert (pictures.classes, pictures.class_counts, len(pictures.held_out)) == (
        ("1", "2", "3"),
        (10, 10, 10),
        4,
    )


@given(st.booleans(), st.integers(0, 40), st.integers(0, 255), st.integers(1, 1500))
def test_damaged_idx_bytes_give_pictures_or_our_own_error(tmp_path, packed, place, value, length):
    content = bytearray(gzip.compress(idx(PIXELS)) if packed else idx(PIXELS))
    content[place] = value
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content[:length])
    with contextlib.suppress(DdpmError):
        assert find_source(tmp_path).pixels.size == PIXELS.size


def test_a_torchvision_dataset_loads_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    raw = tmp_path / "datasets" / "MNIST" / "raw"
    raw.mkdir(parents=True)
    for split, pixels in (("train", ~PIXELS), ("t10k", PIXELS)):
        (raw / f"{split}-images-idx3-ubyte").write_bytes(idx(pixels))
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(idx(LABELS))
    pictures = read_pictures(find_source("MNIST"), (1, 6, 5), tmp_path)
    assert np.array_equal(pictures.pixels[pictures.held_out, 0], PIXELS)
    assert pictures.class_counts[:5] == (0, 10, 10, 10, 0)


def test_a_hub_dataset_gives_its_pictures_and_labels(tmp_path, monkeypatch):
    def png(pixels):
        Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
        return {"bytes": buffer.getvalue(), "path": None}

    features = datasets.Features(
        {"img": datasets.Image(), "kind": datasets.ClassLabel(names=list("abcd"))}
    )
    rows = datasets.Dataset.from_dict(
        {"img": [*map(png, PIXELS)], "kind": LABELS.tolist()}, features
    )
    monkeypatch.setattr(datasets, "load_dataset", lambda name: datasets.DatasetDict(train=rows))
    pictures = read_pictures(find_source("owner/pictures"), (1, 6, 5), tmp_path)
    assert np.array_equal(pictures.pixels[:, 0], PIXELS)
    assert (pictures.classes, pictures.labels.tolist()) == (tuple("abcd"), LABELS.tolist())


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("pictures.bin", lambda whole: whole[:-5]),
        ("pictures.bin", lambda whole: b""),
        ("pictures.json", lambda whole: b""),
        ("pictures.json", lambda whole: b"[1]"),
    ],
)
def test_a_damaged_cache_is_made_again(data, tmp_path, name, damage):
    expected = np.array(read_pictures(find_source(data), (3, 8, 8), tmp_path).pixels)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    assert np.array_equal(read_pictures(find_source(data), (3, 8, 8), tmp_path).pixels, expected)


def test_no_picture_changes_sides_when_files_are_added_copied_or_saved_again(tmp_path):
    def sides(share):
        pictures = read_pictures(find_source(folder), (3, 8, 8), tmp_path, held_out_share=share)
        return [
            {pictures.pixels[index].tobytes() for index in side}
            for side in (pictures.training, pictures.held_out)
        ]

    folder = write_pictures(tmp_path / "data", 200)
    share = find_source(folder).share_to_hold_out()
    learnt, held = sides(share)
    assert len(held) == 10
    for path in list(folder.iterdir()):
        shutil.copy(path, folder / f"-copy of {path.name}")
    assert sides(share) == [learnt, held]
    for path in list(folder.glob("?.png")) + list(folder.glob("??.png")):
        Image.open(path).save(path.with_suffix(".bmp"))
    assert not sides(share)[1] & learnt


def deep_set(folder, low, high, dtype, count=3):
    """Ramps that together run from `low` to `high`. Returns their values."""
    folder.mkdir(exist_ok=True)
    values = np.linspace(low, high, count * 48).reshape(count, 6, 8).astype(dtype)
    for index, each in enumerate(values):
        tifffile.imwrite(folder / f"{dtype}-{index}.tif", each)
    return values


@pytest.mark.parametrize(
    ("low", "high", "dtype", "expected"),
    [
        (0, 4000, "uint16", (0, 4095)),
        (500, 60_000, "uint16", (0, 65_535)),
        (30_000, 31_000, "uint16", (30_000, 31_000)),
        (-1000, 3000, "int16", (-1000, 3000)),
        (0, 1.01, "float32", (0, 1.01)),
        (0.1, 0.9, "float64", (0, 1)),
        (-0.9, 0.9, "float32", (-1, 1)),
        (280, 300, "float32", (280, 300)),
    ],
)
def test_deep_pictures_keep_their_values_and_take_one_range_from_the_set(
    tmp_path, caplog, low, high, dtype, expected
):
    caplog.set_level(logging.INFO, "ddpm")
    values = deep_set(tmp_path / "data", low, high, dtype)
    pictures = read_pictures(find_source(tmp_path / "data"), (3, 6, 8), tmp_path, may_be_grey=True)
    assert (pictures.codec.low, pictures.codec.high) == pytest.approx(expected)
    assert f"{expected[1]:g} as white" in caplog.text
    assert pictures.pixels.dtype == dtype
    assert np.array_equal(pictures.pixels[:, 0], values)


def test_each_page_of_a_tiff_is_a_picture_and_its_thumbnail_is_not(tmp_path):
    for name, stack in (("bytes", PIXELS), ("deep", PIXELS.astype(np.uint16) * 257)):
        (tmp_path / name).mkdir()
        with tifffile.TiffWriter(tmp_path / name / "stack.tif") as file:
            file.write(stack, photometric="minisblack")
            file.write(stack[0, :2, :2], subfiletype=1)
        pictures = read_pictures(find_source(tmp_path / name), (1, 6, 5), tmp_path)
        assert np.array_equal(pictures.pixels[:, 0], stack)


def test_pictures_of_several_depths_are_read_alike_or_refused(tmp_path):
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.png")
    Image.fromarray(PIXELS[0].astype(np.uint16) * 257).save(tmp_path / "b.png")
    tifffile.imwrite(tmp_path / "c.tif", PIXELS[0] / 255)
    assert (read_pictures(find_source(tmp_path), (1, 6, 5), tmp_path).pixels == PIXELS[0]).all()
    tifffile.imwrite(tmp_path / "c.tif", PIXELS[0] + 280.0)
    with pytest.raises(DdpmError, match=r"c\.tif holds float64 .* another type"):
        read_pictures(find_source(tmp_path), (1, 6, 5), tmp_path)


def test_one_wild_value_cannot_flatten_the_set_and_a_nan_is_named(tmp_path, caplog):
    values = deep_set(tmp_path, 280, 300, "float32", 40)
    values[7, 0, 0], values[8, 0, 0] = -9999, np.nan
    for index in (7, 8):
        tifffile.imwrite(tmp_path / f"float32-{index}.tif", values[index])
    with pytest.raises(DdpmError, match=r"float32-7\.tif has -9999.*--range"):
        read_pictures(find_source(tmp_path), (1, 6, 8), tmp_path)
    pictures = read_pictures(find_source(tmp_path), (1, 6, 8), tmp_path, within=(280, 300))
    assert (len(pictures.pixels), pictures.pixels.min(), pictures.pixels.max()) == (39, 280, 300)
    assert "float32-8.tif cannot be read: 1 of its values is NaN" in caplog.text
