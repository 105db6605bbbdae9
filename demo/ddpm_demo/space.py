"""Staging a Hugging Face Space: a folder that needs nothing but its requirements."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Literal

from ddpm_core.errors import require
from ddpm_core.files import check_writable
from ddpm_inference.model_file import BUNDLED, Model

Hardware = Literal["cpu", "gpu", "zerogpu"]
_MARKER = ".ddpm-space"
_PACKAGES = ("ddpm_core", "ddpm_inference", "ddpm_demo")
_APP = '''"""The ddpm-onnx demo, as a Space starts it."""

{imports}from pathlib import Path

from ddpm_demo.app import build, serve
from ddpm_inference.model_file import read_model

models = [read_model(Path(__file__).parent / name) for name in {names!r}]
demo = build(models, {arguments})

if __name__ == "__main__":
    serve(demo, host=None)  # Spaces sets GRADIO_SERVER_NAME
'''
_CARD = """---
title: Watch noise become a picture
emoji: 🌫️
colorFrom: indigo
colorTo: gray
sdk: gradio
sdk_version: {gradio}
python_version: "3.12"
app_file: app.py
short_description: A diffusion model (DDPM), step by step
---

A diffusion model draws pictures from noise, one step at a time. The models run on ONNX Runtime,
without PyTorch. Made with ddpm-onnx (MIT licence), whose packages lie beside `app.py`.
"""


def _requirements(hardware: Hardware) -> str:
    """Ours, less what Spaces installs itself and with the hardware's ONNX Runtime."""
    plain = [line for line in metadata.requires("ddpm-onnx") or () if "extra ==" not in line]
    runtime = next(re.search(r">=[\d.]+", line) for line in plain if line.startswith("onnxruntime"))
    assert runtime
    wheel = "onnxruntime" if hardware == "cpu" else "onnxruntime-gpu[cuda,cudnn]"
    kept = [line for line in plain if not line.startswith(("onnxruntime", "huggingface"))]
    return "\n".join([*kept, wheel + runtime[0], ""])


def stage(models: Sequence[Model], folder: Path, hardware: Hardware = "cpu") -> None:
    """Write the Space to `folder`, which must be new, empty or an earlier staging."""
    earlier = (folder / _MARKER).exists()
    require(
        earlier or not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"{folder} holds other files; give a new or empty folder",
    )
    check_writable(folder.absolute().with_name(_MARKER), overwrite=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.absolute().parent) as scratch:
        staged, names = Path(scratch) / "space", []
        for package in _PACKAGES:
            left_out = shutil.ignore_patterns("__pycache__", "*.onnx")
            shutil.copytree(str(resources.files(package)), staged / package, ignore=left_out)
        for index, model in enumerate(models):
            name = f"models/{index}/{Path(model.name).name.removesuffix('.onnx')}.onnx"
            names.append(
                str(BUNDLED.relative_to(BUNDLED.parents[2]).as_posix())
                if model.path == BUNDLED
                else name
            )
            (staged / names[-1]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(str(model.path), staged / names[-1])
        zero = hardware == "zerogpu"
        files = {
            _MARKER: "",
            "README.md": _CARD.format(gradio=metadata.version("gradio")),
            "requirements.txt": _requirements(hardware),
            "app.py": _APP.format(
                imports="import spaces  # ZeroGPU needs this to come first\n\n" * zero,
                names=names,
                arguments='"cpu"' if hardware == "cpu" else '"auto"' + ", spaces.GPU" * zero,
            ),
        }
        for name, text in files.items():
            (staged / name).write_text(text, encoding="utf-8")
        folder.mkdir(exist_ok=True)
        for entry in sorted(staged.iterdir()):
            # What the user added to an earlier staging, such as a .git folder, stays.
            if (folder / entry.name).is_dir():
                (folder / entry.name).rename(Path(scratch) / f"old-{entry.name}")
            entry.replace(folder / entry.name)
