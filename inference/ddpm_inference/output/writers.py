"""Writing a run's pictures: a folder, one sheet, a TIFF or an .npz. Memory holds one batch."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from ddpm_common.files import check_writable, whole_file, write_file, write_if_free
from ddpm_core import limits
from ddpm_core.arrays import Array, Shape
from ddpm_core.codecs.codec import Codec
from ddpm_core.errors import require
from ddpm_core.images.opening import SUFFIXES
from ddpm_core.images.pixels import SIGNATURE, fits_png, grid, to_png
from ddpm_core.images.planes import TIFF_SUFFIXES

FILE_SUFFIXES = (".png", ".npz", *TIFF_SUFFIXES)


@dataclass(frozen=True)
class Results:
    """Pictures that are still to come, and what is known of them."""

    batches: Iterable[Array]
    """In the data's own type and units."""
    count: int
    codec: Codec
    record: Callable[[range], dict[str, Any]]
    """What makes some of them again."""
    beside: Callable[[], dict[str, Array]] = dict
    """Further arrays for an .npz."""
    in_a_row: bool = False
    """Whether they are a sequence, which a sheet shows in one row if it is short."""


def check_output(out: Path, count: int, shape: Shape, overwrite: bool) -> None:
    suffix = out.suffix.lower()
    if suffix in FILE_SUFFIXES:
        check_writable(out, overwrite=overwrite)
        fits = suffix != ".png" or count * shape[1] * shape[2] <= limits.GRID_PIXELS
        require(
            fits,
            f"a sheet holds at most {limits.GRID_PIXELS:,} pixels; write to a folder or an .npz",
        )
    else:
        check_folder(out)
        check_writable(out / "0000000.png", overwrite=True)


def check_folder(out: Path) -> None:
    """Refuse what is a file, or is named like one of a kind that we do not write."""
    require(
        out.is_dir() or not (out.exists() or out.suffix.lower() in SUFFIXES | {".npy"}),
        f"cannot write {out}: give a folder, a .png, a .tif or an .npz",
    )


def exact_suffix(pictures: Array) -> str:
    """Of the simplest kind of file that holds these pictures as they are."""
    return ".png" if fits_png(pictures) else ".tif"


def _write_tiff(file: IO[bytes] | Path, batches: Iterable[Array], record: dict[str, Any]) -> None:
    """A page for each picture."""
    import tifffile  # slow to import, and seldom needed

    with tifffile.TiffWriter(file) as tiff:
        for planes in (each for batch in batches for each in batch):
            tiff.write(
                planes[0] if len(planes) == 1 else planes.transpose(1, 2, 0),
                photometric="rgb" if len(planes) == 3 else "minisblack",
                planarconfig="contig" if len(planes) > 1 else None,
                extrasamples=[0] * (len(planes) - (3 if len(planes) == 3 else 1)),
                description=json.dumps(record),
                software=SIGNATURE.decode(),
                metadata=None,
            )


def _write_folder(folder: Path, results: Results) -> None:
    """Numbers go on from the highest that is there, so nothing is overwritten."""
    taken = (re.fullmatch(r"(\d{7,})\.(png|tif)", path.name) for path in folder.iterdir())
    number = max((int(match[1]) for match in taken if match), default=-1) + 1
    for row, picture in enumerate(each[None] for batch in results.batches for each in batch):
        record = results.record(range(row, row + 1))
        if fits_png(picture):
            content = to_png(picture[0], record)
        else:
            _write_tiff(buffer := io.BytesIO(), [picture], record)
            content = buffer.getvalue()
        while not write_if_free(folder / f"{number:07d}{exact_suffix(picture)}", content):
            number += 1
        number += 1


def _write_npz(path: Path, results: Results) -> None:
    """`images` is in the order (N, H, W, C), and `record` is JSON."""
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("images.npy", "w", force_zip64=True) as file:
            for index, batch in enumerate(each.transpose(0, 2, 3, 1) for each in results.batches):
                if not index:
                    shape = results.count, *batch.shape[1:]
                    header = {"descr": batch.dtype.str, "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(batch.tobytes())
        record = np.array(json.dumps(results.record(range(results.count))))
        for name, array in (results.beside() | {"record": record}).items():
            with archive.open(f"{name}.npy", "w") as file:
                np.lib.format.write_array(file, array)


def write_output(out: Path, results: Results, overwrite: bool, gap: int = 2) -> None:
    if out.suffix.lower() == ".png":
        pixels = results.codec.for_png(np.concatenate(list(results.batches)))
        columns = results.count if results.in_a_row and results.count <= 16 else None
        sheet = grid(pixels, columns, gap)
        write_file(out, to_png(sheet, results.record(range(results.count))), overwrite=overwrite)
    elif out.suffix.lower() == ".npz":
        with whole_file(out, overwrite=overwrite) as partial:
            _write_npz(partial, results)
    elif out.suffix.lower() in TIFF_SUFFIXES:
        with whole_file(out, overwrite=overwrite) as partial:
            _write_tiff(partial, results.batches, results.record(range(results.count)))
    else:
        _write_folder(out, results)
