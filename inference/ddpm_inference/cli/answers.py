"""The work of ddpm-infer --given, from a picture or a folder of them to files of the same names."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ddpm_common.files import check_writable
from ddpm_core import limits
from ddpm_core.arrays import Array
from ddpm_core.errors import DdpmError, check_whole, require
from ddpm_core.images.opening import SUFFIXES
from ddpm_core.progress import Report, log
from ddpm_core.sampling.plan import Plan
from ddpm_core.sampling.resolution import random_seed
from ddpm_inference.cli.tasks import Destination, announce
from ddpm_inference.output.provenance import Options, picture_record, recorded_paths
from ddpm_inference.output.writers import (
    FILE_SUFFIXES,
    Results,
    check_folder,
    exact_suffix,
    write_output,
)
from ddpm_inference.pipeline import MEAN_COUNT, Pipeline
from ddpm_inference.request import Request


def _pictures_in(folder: Path, out: Path) -> list[Path]:
    """Less hidden files, and earlier answers if `out` lies inside."""
    inside = out.resolve() if folder.resolve() in out.resolve().parents else None
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in {*SUFFIXES, ".npy"}
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and inside not in path.resolve().parents
    ]
    require(found, f"{folder} holds no pictures")
    return found


def _names(pipeline: Pipeline, stem: Path, suffix: str, count: int, mean: bool) -> list[Path]:
    """The files of one picture's answers. With no `suffix`, each takes one that is exact."""
    blank, codec = np.zeros((1, pipeline.spec.channels, 1, 1), np.float32), pipeline.codec
    own = suffix or exact_suffix(codec.decode(blank))
    endings = [f"-{index + 1}{own}" for index in range(count)] if count > 1 else [own]
    if mean:
        endings = [own, f"-spread{own if own == '.npz' else exact_suffix(codec.spread(blank))}"]
    return [stem.with_name(stem.name + ending) for ending in endings]


def _targets(
    pipeline: Pipeline, given: Path, out: Path, count: int, mean: bool
) -> dict[Path, list[Path]]:
    """For each given picture."""
    if out.suffix.lower() in FILE_SUFFIXES:
        require(not given.is_dir(), f"{given} is a folder, so -o must be one too")
        return {given: _names(pipeline, out.with_suffix(""), out.suffix, count, mean)}
    check_folder(out)
    root, files = (given, _pictures_in(given, out)) if given.is_dir() else (given.parent, [given])
    return {
        path: _names(pipeline, out / path.relative_to(root).with_suffix(""), "", count, mean)
        for path in files
    }


def _results(
    pipeline: Pipeline, plan: Plan, mean: bool, batch_size: int | None, report: Report
) -> Iterator[tuple[Array, range]]:
    """Each as a batch of one, with the rows of the plan that make it."""
    if mean:
        for picture in pipeline.mean_and_spread(plan, batch_size, report):
            yield picture, range(plan.count)
    else:
        batches = map(pipeline.codec.finished, pipeline.answers(plan, batch_size, report))
        for row, picture in enumerate(each for batch in batches for each in batch):
            yield picture[None], range(row, row + 1)


def write_answers(
    pipeline: Pipeline,
    count: int | None,
    request: Request,
    mean: bool,
    to: Destination,
    inputs: Options,
    batch_size: int | None,
    report: Report,
) -> None:
    """Every picture gets the same seeds. One that is refused does not stop the others."""
    pipeline.spec.require_given()
    count = count if count is not None else MEAN_COUNT if mean else 1
    request = {"seed": random_seed(), **request}
    check_whole("the number of pictures", count, 1, limits.COUNT)
    targets = _targets(pipeline, Path(str(request["given"])), to.out, count, mean)
    written = Counter(name for names in targets.values() for name in names)
    given = {path.resolve() for path in targets}
    for name, times in written.items():
        require(times == 1, f"two of the given pictures would both be answered in {name}")
        require(name.resolve() not in given, f"{name} is a given picture; choose another -o")
        check_writable(name, overwrite=to.overwrite)
    refused = []
    for number, (path, names) in enumerate(targets.items()):
        try:
            plan = pipeline.plan(count, **request | {"given": path})
        except DdpmError as error:
            refused.append(str(error))
            continue
        if number == len(refused):
            announce(pipeline, plan, pipeline.batch_size(plan, batch_size))

        def told(done: float, text: str, number: int = number) -> None:
            report((number + done) / len(targets), text)

        named = {**inputs, "given": recorded_paths([str(path)])[0]} | (
            {"mean": True} if mean else {}
        )
        results = _results(pipeline, plan, mean, batch_size, told)
        for name, (picture, rows) in zip(names, results, strict=True):
            record = picture_record(pipeline.model, plan, rows, named)
            one = Results([picture], 1, pipeline.codec, lambda _, record=record: record)  # type: ignore[misc]
            write_output(name, one, to.overwrite)
    if answered := len(targets) - len(refused):
        log.info(f"wrote the answers for {answered:,} picture{'s' * (answered > 1)} to {to.out}")
    others = f"; {len(refused) - 1:,} more failed too" * (len(refused) > 1)
    require(not refused, "".join(refused[:1]) + others)
