"""Why CUDA can or cannot run here, and what to install."""

import contextlib
import ctypes
import io
import sys
from importlib import metadata

from ddpm_common.cores import usable_cores
from ddpm_common.gpus import card_on_bus
from ddpm_core.errors import DdpmError, require
from ddpm_inference.backends.cuda import architectures, driver
from ddpm_inference.backends.runtime import CUDA, ort

_INSTALL = 'pip install "onnxruntime-gpu[cuda,cudnn]"'


def wheels() -> list[str]:
    names = ("onnxruntime", "onnxruntime-gpu")
    return [name for name in names if any(metadata.distributions(name=name))]


def missing_libraries() -> list[str]:
    """Load NVIDIA's libraries for ONNX Runtime, and name those that are not there."""
    with contextlib.redirect_stdout(io.StringIO()):  # it prints, and raises nothing
        ort.preload_dlls()
    major, missing = ort.cuda_version.partition(".")[0], []
    for name, version in (("cudart", major), ("cublas", major), ("cudnn", "9")):
        try:
            ctypes.CDLL(
                f"{name}64_{version}.dll" if sys.platform == "win32" else f"lib{name}.so.{version}"
            )
        except OSError:
            missing.append(f"{name} {version}")
    return missing


def gpu_present() -> bool:
    """Whether there is a GPU that a user might expect us to use."""
    try:
        found = driver.find_driver()
    except DdpmError:
        return card_on_bus()
    return bool(found.cards) if found else card_on_bus()


def _check_architecture(card: driver.Card) -> None:
    """Where the library cannot be read, the probe is left to decide."""
    if any(each.runs_on(card.capability) for each in architectures.compiled_for()):
        return
    listed = ", ".join(map(str, sorted(set(architectures.compiled_for()))))
    require(
        not listed,
        f"onnxruntime-gpu {ort.__version__} has no code for the {card}, only for {listed}; "
        "install a release or a build of it that has, or use --device cpu",
    )


def usable_card(index: int) -> str:
    """The name of card `index`; raises, with the remedy, if ONNX Runtime cannot use it."""
    found = driver.find_driver()
    if found is None:
        raise DdpmError(
            "no NVIDIA driver was found; install one, or start the container with --gpus all"
        )
    require(found.cards, "NVIDIA's driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")
    listed = ", ".join(f"cuda:{i} ({card.name})" for i, card in enumerate(found.cards))
    require(index < len(found.cards), f"there is no cuda:{index}; this machine has {listed}")
    require(
        len(wheels()) < 2,
        "onnxruntime and onnxruntime-gpu are both installed and overwrite each other; "
        f"run pip uninstall onnxruntime onnxruntime-gpu, then {_INSTALL}",
    )
    require(
        CUDA in ort.get_available_providers(),
        f"this ONNX Runtime is built without CUDA; run pip uninstall onnxruntime, then {_INSTALL}",
    )
    _check_architecture(found.cards[index])
    require(
        found.version[0] >= int(ort.cuda_version.partition(".")[0]),
        f"the driver runs CUDA {found.version[0]} and ONNX Runtime needs {ort.cuda_version}; "
        "upgrade the driver",
    )
    missing = missing_libraries()
    require(not missing, f"NVIDIA's libraries are missing ({', '.join(missing)}); run {_INSTALL}")
    return found.cards[index].name


def examine() -> list[str]:
    """The versions, the cards, and whether CUDA can run."""
    lines = [
        f"ddpm-onnx: {metadata.version('ddpm-onnx')}, on Python {sys.version.split()[0]}",
        f"CPU threads: {usable_cores()}",
        f"ONNX Runtime: {ort.__version__} ({' and '.join(wheels())}), "
        f"built for CUDA {ort.cuda_version or 'none'}",
    ]
    try:
        if ort.cuda_version:
            lines.append(f"missing CUDA libraries: {', '.join(missing_libraries()) or 'none'}")
        if found := driver.find_driver():
            lines.append(f"driver: runs CUDA {found.version[0]}.{found.version[1]}")
            lines += [f"cuda:{index}: {card}" for index, card in enumerate(found.cards)]
        return [*lines, f"CUDA: ready, on {usable_card(0)}"]
    except DdpmError as error:
        return [*lines, f"CUDA: cannot run: {error}"]
