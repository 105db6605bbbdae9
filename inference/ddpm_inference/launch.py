"""The commands' entry points. A command's module is imported only when it runs."""

import importlib
import os
import sys
import time
from functools import partial

STARTED = time.monotonic()
"""When the command began, before its slow imports."""


def _launch(module: str, extra: str) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from ddpm_inference.console import run_command

        run_command(importlib.import_module(module).command)
    except ModuleNotFoundError as error:
        sys.exit(
            f"error: {error.name} is not installed; it comes with the {extra} extra "
            f'(in a clone of ddpm-onnx: pip install ".[{extra}]")'
        )
    except KeyboardInterrupt:
        sys.exit(130)


infer = partial(_launch, "ddpm_inference.cli", "cuda")
train = partial(_launch, "ddpm_training.cli.train", "train")
evaluate = partial(_launch, "ddpm_training.cli.evaluate", "train")
distill = partial(_launch, "ddpm_training.cli.distill", "train")
export = partial(_launch, "ddpm_export.cli", "export")
demo = partial(_launch, "ddpm_demo.cli", "demo")
