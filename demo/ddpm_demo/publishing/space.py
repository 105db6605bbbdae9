"""Staging a Hugging Face Space: a folder that needs nothing but its requirements, or a site."""

import re
import shutil
from collections.abc import Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Literal

from huggingface_hub import SpaceCard

from ddpm_core import limits
from ddpm_core.errors import check_whole
from ddpm_demo.publishing.site import write_site
from ddpm_demo.publishing.staging import staging
from ddpm_demo.server.catalogue import display_name
from ddpm_demo.server.heading import LESSON, TITLE, Heading, read_card
from ddpm_inference.model.file import BUNDLED
from ddpm_inference.model.model import Model

Hardware = Literal["zerogpu", "browser", "cpu", "gpu"]
_PACKAGES = ("ddpm_core", "ddpm_common", "ddpm_inference", "ddpm_demo")
OUR_FILES = (
    *(f"{each}/*" for each in _PACKAGES),
    *("models/[0-9]*/*.onnx", "models/[0-9]*/plans.json", "ui/*.js", "runtime/ort*"),
)
"""Patterns for the files that leave an uploaded Space once they are no longer staged."""
_CARD_FILE = "README.md"
_TORCH = "torch==2.11.0"
"""ZeroGPU lists this version, and it is built for the same CUDA, 13, as ONNX Runtime."""
_APP = '''"""The ddpm-onnx demo, as a Space starts it. Staging again replaces this file."""

{imports}from pathlib import Path

from ddpm_demo.server.app import build
from ddpm_inference.model.file import read_model

here = Path(__file__).parent
models = [read_model(here / name) for name in {names!r}]
app = build(models, {arguments}, card=here / {card!r})
demo = app.blocks

if __name__ == "__main__":
    app.serve(host=None)  # Spaces sets GRADIO_SERVER_NAME
'''
_CARD = """---
emoji: 🌫️
colorFrom: indigo
colorTo: gray
short_description: A diffusion model (DDPM), step by step
---

{lead}

The models run on ONNX Runtime. Made with ddpm-onnx (MIT licence).
"""
_PYTHON = "3.12.12"
_ISOLATION = {
    "cross-origin-embedder-policy": "require-corp",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "cross-origin",
}
"""WebAssembly may use several threads only on a page with these headers."""
_OWN_LEAD = "This diffusion model draws pictures from noise, one step at a time."


def _requirements(hardware: Hardware) -> str:
    """Ours, less what Spaces installs itself and with the hardware's ONNX Runtime."""
    plain = [line for line in metadata.requires("ddpm-onnx") or () if "extra ==" not in line]
    runtime = next(re.search(r">=[\d.]+", line) for line in plain if line.startswith("onnxruntime"))
    assert runtime
    wheel = "onnxruntime" if hardware == "cpu" else "onnxruntime-gpu[cuda,cudnn]"
    kept = [line for line in plain if not line.startswith(("onnxruntime", "huggingface"))]
    # The `spaces` package points CUDA at the GPU that it grants only if it can import torch.
    kept += [_TORCH] * (hardware == "zerogpu")
    return "\n".join([*kept, wheel + runtime[0], ""])


def sdk(hardware: Hardware) -> str:
    return "static" if hardware == "browser" else "gradio"


def _card(earlier: Path, first: Model, hardware: Hardware) -> SpaceCard:
    """The owner's card, or else a new one about the first model, set to start what is staged."""
    if earlier.exists():
        card = read_card(earlier)
    else:
        title, lead = (TITLE, LESSON) if first.is_bundled else (display_name(first), _OWN_LEAD)
        card = SpaceCard(_CARD.format(lead=lead))
        card.data["title"] = title
    data = card.data
    if data.get("sdk") != sdk(hardware):
        static = hardware == "browser"
        data["sdk"], data["app_file"] = sdk(hardware), "index.html" if static else "app.py"
        data["python_version"] = None if static else _PYTHON
        data["custom_headers"] = _ISOLATION if static else None
    data["sdk_version"] = None if hardware == "browser" else metadata.version("gradio")
    return card


def _write_app(models: Sequence[Model], staged: Path, hardware: Hardware) -> None:
    left_out, names = shutil.ignore_patterns("__pycache__", "*.onnx"), []
    for package in _PACKAGES:
        shutil.copytree(str(resources.files(package)), staged / package, ignore=left_out)
    for index, model in enumerate(models):
        name = f"models/{index}/{Path(display_name(model)).name}.onnx"
        if model.is_bundled:
            name = BUNDLED.with_name(model.name).relative_to(BUNDLED.parents[2]).as_posix()
        (staged / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(str(model.path), staged / name)
        names.append(name)
    zero = hardware == "zerogpu"
    files = {
        "requirements.txt": _requirements(hardware),
        "app.py": _APP.format(
            imports="import spaces  # ZeroGPU needs this to come first\n\n" * zero,
            names=names,
            arguments='"cpu"' if hardware == "cpu" else '"auto"' + ", spaces.GPU" * zero,
            card=_CARD_FILE,
        ),
    }
    for name, text in files.items():
        (staged / name).write_text(text, encoding="utf-8")


def stage(
    models: Sequence[Model], folder: Path, hardware: Hardware, copy_runtime: bool = False
) -> None:
    """Write the Space to `folder`, which must be new, empty or an earlier staging."""
    check_whole("the number of models", len(models), 1, limits.SPACE_MODELS)
    with staging(folder, merged=[_CARD_FILE]) as staged:
        card = _card(folder / _CARD_FILE, models[0], hardware)
        (staged / _CARD_FILE).write_text(str(card), encoding="utf-8")
        if hardware == "browser":
            write_site(models, staged, Heading.of(card), copy_runtime)
        else:
            _write_app(models, staged, hardware)
