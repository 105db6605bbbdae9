"""From a trained model to a run folder whose model needs one, two or four calls."""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ddpm_common.console import reporting
from ddpm_core.progress import Report
from ddpm_core.spec import Spec
from ddpm_training.data.examples import Examples
from ddpm_training.distillation.objective import student_spec, trajectory_regression
from ddpm_training.loop.objectives import Task
from ddpm_training.loop.session import Start, training_session
from ddpm_training.networks.adapter import ready_codec
from ddpm_training.networks.unet import UNet
from ddpm_training.options import DEFAULT_BUDGETS, Budget, DistillationOptions, Machine
from ddpm_training.recipe import DEFAULT
from ddpm_training.runs.checkpoint import Config
from ddpm_training.runs.trained import load_trained

_RECIPE = replace(DEFAULT, learning_rate=6e-3, batch_size=8, flips=False)
"""A batch counts trajectories, each of which gives seven jumps to learn."""


def _blanks(spec: Spec) -> Examples:
    """Batches bring only noise and labels, and labels are as frequent as in the teacher's data."""
    counts, indices = np.array(spec.class_counts or [1]), np.arange(2**16 + 16)
    labels = np.random.default_rng(0).choice(len(counts), len(indices), p=counts / counts.sum())
    return Examples(
        lambda chosen, *_: (np.zeros((len(chosen), *spec.state_shape), np.float32), None),
        labels,
        indices[16:],
        indices[:16],
    )


def distill(
    source: str | Path,
    run: str | Path,
    budget: Budget = Budget(),
    options: DistillationOptions = DistillationOptions(),
    machine: Machine = Machine(),
    *,
    report: Report | None = None,
    started: float | None = None,
) -> Config:
    """Distil `source` in the folder `run`, or resume what is there."""
    trained = load_trained(source)
    teacher = trained.unet.for_sampling().without_variance()
    teacher.spec = teacher.spec.with_guidance(options.guidance)
    spec, digest = student_spec(teacher.spec), hashlib.sha256()
    for weight in teacher.state_dict().values():
        digest.update(weight.contiguous().numpy())
    asked, fingerprint = {"distillation": True} | asdict(options), digest.hexdigest()
    with (
        reporting(report) as report,
        training_session(Path(run), budget, DEFAULT_BUDGETS["auto"], machine, started) as session,
    ):
        session.check_same(asked, fingerprint)
        if session.saved and session.finished():
            return session.saved
        config, fresh, device = session.saved, None, session.hardware.device
        if config is None:
            recipe = replace(_RECIPE, batch_size=32) if device.type == "cuda" else _RECIPE
            fresh = UNet(spec, replace(teacher.architecture, dropout=0.0))
            weights = teacher.state_dict()
            fresh.load_state_dict({name: weights[name] for name in fresh.state_dict()})
            config = Config(
                spec,
                fresh.architecture,
                recipe.overridden_by(options),
                asked,
                str(source),
                fingerprint,
            )
        objective = trajectory_regression(teacher.placed(device), config.spec, session.hardware)
        codec = ready_codec(spec.codec, trained.autoencoder, device)
        task = Task(_blanks(spec), objective, codec, trained.autoencoder)
        return session.learn(Start(config, task, fresh), report)
