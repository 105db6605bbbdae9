"""Small models, pictures and command runners for the tests."""

import json
import os
import socket
import struct
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ddpm_core.network import denoising_inputs
from ddpm_core.spec import Spec
from ddpm_export.trace import traced_model
from ddpm_inference.model.signature import example_condition
from ddpm_training.networks.architecture import Architecture
from ddpm_training.networks.unet import UNet
from tests.forking.client import Forked, can_fork
from tests.forking.server import prepare_child

ROOT = Path(__file__).parents[1]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
SOFTWARE_VULKAN = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
TINY = Architecture((8, 16), 1, (), (1,), True, None, groups=4, dropout=0.0)
CLASSES = Spec(
    3, 8, 12, prediction="v", classes=("cat", "dog", "7"), class_counts=(1, 3, 0), guidance=2.0
)


def random_unet(spec=CLASSES, shape=TINY, seed=0, **changes):
    """With no weight at a value, such as a norm's 1 and 0, that could hide a mistake."""
    torch.manual_seed(seed)
    unet = UNet(spec, replace(shape, **changes)).eval().requires_grad_(False)
    for weight in unet.parameters():
        if weight.ndim == 1:
            weight += 0.2 * torch.randn_like(weight)
    return unet


def model_of(unet):
    return traced_model("tiny.onnx", unet.spec, {"denoiser": unet.for_sampling()})


def stored(unet):
    return model_of(unet).denoiser


def inputs(spec, count, seed=0):
    random = np.random.default_rng(seed)
    x = random.standard_normal((count, *spec.state_shape), np.float32)
    t = random.uniform(1, spec.schedule.timesteps, count)
    labels = random.integers(0, spec.no_class + 1, count)
    return denoising_inputs(x, t, example_condition(spec, labels))


def write_pictures(folder, count=24, size=(8, 8), seed=0):
    """Blocks of one random colour on another."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    for index in range(count):
        image = Image.new("RGB", size, tuple(random.integers(0, 256, 3)))
        image.paste(tuple(random.integers(0, 256, 3)), (2, 2, 6, 6))
        image.save(folder / f"{index}.png")
    return folder


def idx(array):
    """Bytes as MNIST's files hold them."""
    return struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def start(*words, cwd=None, file_bytes=None, memory_bytes=None, env=None, errors=subprocess.PIPE):
    """Start a command. A cap on file size fails a write just as a full disk does.

    It is forked with its libraries imported, unless they would count against a cap on memory.
    """
    words, env = [str(word) for word in words], os.environ | {"PATH": PATH} | (env or {})
    options = {"cwd": cwd, "env": env, "stdout": subprocess.PIPE, "stderr": errors, "text": True}
    if can_fork(words[0], env) and not memory_bytes:
        return Forked(words, file_bytes=file_bytes, **options)
    return subprocess.Popen(
        words, preexec_fn=lambda: prepare_child(file_bytes, memory_bytes), **options
    )


def run(*words, timeout=300, **options):
    with start(*words, **options) as process:
        try:
            out, errors = process.communicate(timeout=timeout)
        finally:
            process.kill()
    return subprocess.CompletedProcess(words, process.returncode, out, errors)


def succeed(*words, **options):
    result = run(*words, **options)
    assert result.returncode == 0, result.stderr
    return result


def refusal(*words, **options):
    """The one line that a command refuses with."""
    result = run(*words, **options)
    assert result.returncode > 0
    assert "Traceback" not in result.stderr
    (line,) = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
    return line


def read_folder(folder):
    return np.array([np.asarray(Image.open(path)) for path in sorted(folder.glob("*.png"))], int)


def record_in(path):
    return json.loads(Image.open(path).text["ddpm-onnx"])


def assert_same_pictures(first, second):
    """To rounding."""
    first, second = (np.array([np.asarray(each) for each in side], int) for side in (first, second))
    assert first.shape == second.shape
    assert np.abs(first - second).max() <= 1


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def clean_environment(folder, *requirements):
    """A new virtual environment with only these installed; returns its folder of programs."""
    succeed(sys.executable, "-m", "venv", "--without-pip", folder)
    python = folder / "bin" / "python"
    succeed(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-compile",
        *requirements,
        timeout=600,
    )
    return python.parent
