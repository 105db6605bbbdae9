"""Timing, and writing results into docs/performance.md."""

import hashlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

DOCS = Path(__file__).parents[1] / "docs"
CACHE = Path.home() / ".cache" / "ddpm-onnx-benchmarks"
CIFAR = "google/ddpm-cifar10-32"
FASHION = "/usr/share/datasets/fashion-mnist"
"""Where Debian's dataset-fashion-mnist puts it."""
_EXPORTING = (
    *("export", "inference/ddpm_core", "inference/ddpm_inference/model"),
    *("training/ddpm_training/networks", "training/ddpm_training/importing"),
)
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

# A child's peak memory starts at its parent's, so a small parent goes between.
_MEASURE = """import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"""


def timed(function):
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def interleaved(functions, seconds=10.0):
    """Each function's median time over rounds that take turns, so that all meet the same noise."""
    warming = {name: timed(function) for name, function in functions.items()}
    for name, function in functions.items():
        if warming[name] < 1:  # ONNX Runtime settles its memory on the second call
            warming[name] = timed(function)
    times = {name: [] for name in functions}
    for _ in range(
        max(3, min(15, int(seconds / sum(max(each, 0.2) for each in warming.values()))))
    ):
        for name, function in functions.items():
            time.sleep(0.05)  # until the last one's threads stop spinning
            # A quick function is repeated, as a sampling loop would.
            turn = [timed(function)]
            while sum(turn) < 0.15:
                turn.append(timed(function))
            times[name].append(median(turn))
    return {name: median(each) for name, each in times.items()}


def command(*words):
    """Seconds and peak MB of a whole command."""
    result = subprocess.run(
        [sys.executable, "-c", _MEASURE, *map(str, words)], capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(result.stderr)
    return tuple(map(float, result.stdout.split()))


def exported(run, fit=False):
    """A run's model file, written beside it. `fit` leaves fitting samplers to the default."""
    model = run.with_suffix(".onnx")
    command("ddpm-export", run, "-o", model, "--overwrite", *["--no-fit"] * (not fit))
    return model


def export_path(name):
    """Where to keep an export. It changes with the code that exports, so none is ever stale."""
    digest = hashlib.sha256()
    for folder in _EXPORTING:
        for path in sorted((DOCS.parent / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    path = CACHE / f"{name}.{digest.hexdigest()[:12]}.onnx"
    for stale in set(CACHE.glob(f"{name}.*.onnx")) - {path}:
        stale.unlink()
    return path


def cifar_file():
    """The CIFAR-10 model as ddpm-export writes it by default."""
    path = export_path("cifar")
    if not path.exists():
        print(
            "exported in {:.0f} s and {:.0f} MB".format(*command("ddpm-export", CIFAR, "-o", path))
        )
    return path


def publish(name, rows, write):
    """Print dictionaries as a table and, if asked, put it between its marks in the docs."""
    header = list({key: None for row in rows for key in row})
    lines = [header, ["---"] * len(header), *([row.get(key, "") for key in header] for row in rows)]
    table = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
    print(table, flush=True)
    if write:
        page = DOCS / "performance.md"
        marks = rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
        text, found = re.subn(marks, lambda _: f"{table}\n", page.read_text(), count=1)
        assert found == 1, f"{page} has no place for {name}"
        page.write_text(text)
