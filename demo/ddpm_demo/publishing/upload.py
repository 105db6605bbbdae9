"""Uploading a staged Space, or a model with its card, to the Hugging Face Hub."""

import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

from huggingface_hub import HfApi, RepoUrl, SpaceHardware
from huggingface_hub.errors import HfHubHTTPError

from ddpm_core.errors import blame, require
from ddpm_core.images.pixels import MODES
from ddpm_core.progress import log
from ddpm_demo.publishing.space import OUR_FILES, Hardware, sdk
from ddpm_inference.model.file import HUB_FILE
from ddpm_inference.model.model import BUNDLED_FOLDER, Model

_ZEROGPU = SpaceHardware.ZERO_A10G
"""The Hub's name for ZeroGPU, whichever card is behind it."""
_FREE_SPACES = (
    "a free account can host only two Gradio Spaces, both with --hardware zerogpu, "
    "once it is verified and 30 days old; a Space with --hardware browser is free for all"
)


def _send(folder: Path, repository: str, kind: str, stale: Sequence[str] = ()) -> None:
    """Hidden files stay here. Files there that match `stale` and are not here are removed."""
    HfApi().upload_folder(
        repo_id=repository,
        repo_type=kind,
        folder_path=folder,
        ignore_patterns=[".*", "*/.*", "*/__pycache__/*"],
        delete_patterns=list(stale) or None,
    )


def _create_space(repository: str, hardware: Hardware, public: bool) -> RepoUrl:
    """A paid GPU is never asked for: the Space's settings choose one."""
    try:
        return HfApi().create_repo(
            repository,
            repo_type="space",
            private=not public,
            exist_ok=True,
            space_sdk=sdk(hardware),
            space_hardware=_ZEROGPU if hardware == "zerogpu" else None,
        )
    except HfHubHTTPError as error:
        unpaid = error.response.status_code == HTTPStatus.PAYMENT_REQUIRED
        require(not unpaid, f"the Hub asks for a paid plan (HTTP 402); {_FREE_SPACES}")
        raise


def _check_hardware(repository: str, staged: Hardware) -> None:
    """An existing Space keeps its hardware, and may not start if it gets files for another."""
    runtime = HfApi().get_space_runtime(repository)
    if not (name := runtime.requested_hardware or runtime.hardware):
        return
    actual = "zerogpu" if name.startswith("zero") else "cpu" if name.startswith("cpu") else "gpu"
    if (staged, actual) == ("gpu", "cpu"):
        log.warning(f"{repository} runs on {name} until you choose a GPU in its settings")
        return
    require(
        staged == actual,
        f"it runs on {name} and the folder is staged for {staged}; "
        f"give --hardware {actual}, or change the hardware in the Space's settings",
    )


def upload_space(folder: Path, repository: str, hardware: Hardware, public: bool) -> str:
    """Returns its address."""
    with blame(f"{repository} could not be uploaded"):
        url = _create_space(repository, hardware, public)
        if hardware != "browser":
            _check_hardware(url.repo_id, hardware)
        _send(folder, url.repo_id, "space", OUR_FILES)
    return str(url)


def model_card(model: Model, repository: str) -> str:
    spec = model.spec
    channels, height, width = spec.picture_shape
    # Class names are the user's text, so they go in a block that none of them can close.
    classes = json.dumps(spec.classes, ensure_ascii=False)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", classes)))
    asked = "--given photos" if spec.given else "-n 16"
    lines = [
        *(
            "---",
            f"pipeline_tag: {'image-to-image' if spec.given else 'unconditional-image-generation'}",
            "tags: [ddpm-onnx, onnx, diffusion]",
            "---",
        ),
        f"\nA diffusion model of {height}x{width} pictures "
        f"{f'in mode {MODES[channels]}' if channels in MODES else f'of {channels} channels'}, with "
        f"{spec.schedule.timesteps} timesteps on a {spec.schedule.kind} schedule. "
        "With ddpm-onnx installed:",
        f"\n```sh\nddpm-infer {repository} {asked} -o out\n```",
    ]
    if spec.classes:
        lines.append(f"\nIts classes, for `--class`:\n\n{fence}json\n{classes}\n{fence}")
    if model.is_bundled:
        lines.append("\n" + (BUNDLED_FOLDER / model.name).with_suffix(".md").read_text("utf-8"))
    return "\n".join(lines) + "\n"


def publish_model(model: Model, repository: str, public: bool) -> str:
    """Returns its address."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copyfile(str(model.path), folder / HUB_FILE)
        (folder / "README.md").write_text(model_card(model, repository), encoding="utf-8")
        with blame(f"{repository} could not be uploaded"):
            url = HfApi().create_repo(repository, private=not public, exist_ok=True)
            _send(folder, url.repo_id, "model")
    return str(url)
