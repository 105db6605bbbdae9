"""From a run, a checkpoint or a diffusers model to one checked ONNX file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ddpm_common.console import reporting
from ddpm_common.cores import usable_cores
from ddpm_core.arrays import Array
from ddpm_core.diffusion.noise import start_noise
from ddpm_core.errors import require
from ddpm_core.network import Network, denoising_inputs
from ddpm_core.progress import Report, log
from ddpm_core.sampling.fitted import Fitted
from ddpm_export import fitting
from ddpm_export.convert import Form, check_target, convert, is_model_file, write
from ddpm_export.trace import traced_model
from ddpm_inference.backends.devices import open_engine
from ddpm_inference.backends.runtime import Session
from ddpm_inference.model.file import file_content
from ddpm_inference.model.model import Model
from ddpm_inference.model.probe import TOLERANCE, relative_error
from ddpm_inference.model.signature import DENOISER, example_condition
from ddpm_inference.model.weights import Weights
from ddpm_training.importing.options import AS_SAVED, ImportOptions
from ddpm_training.networks.adapter import numpy_network
from ddpm_training.networks.unet import UNet
from ddpm_training.runs.trained import Trained, load_trained


def export(
    source: str | Path | UNet,
    out: str | Path,
    *,
    fit: bool | None = None,
    guidance: float | None = None,
    latest: bool = False,
    weights: Weights = "fp32",
    standalone: bool = False,
    steps: int | None = None,
    overwrite: bool = False,
    importing: ImportOptions = AS_SAVED,
    report: Report | None = None,
) -> None:
    """With `fit` None, samplers are fitted if that is quick. `guidance` is the file's default.

    `latest` takes a run's newest weights, even if they copy its training pictures. `Form` says
    what `weights`, `standalone` and `steps` do.
    """
    out, form = Path(out), Form(weights, standalone, steps)
    if not isinstance(source, UNet) and is_model_file(source):
        convert(
            source,
            out,
            form,
            fit=fit,
            guidance=guidance,
            overwrite=overwrite,
            importing=importing,
            report=report,
        )
        return
    check_target(out, overwrite)
    torch.set_num_threads(usable_cores())
    trained = (
        Trained(source)
        if isinstance(source, UNet)
        else load_trained(source, latest=latest, importing=importing)
    )
    unet, autoencoder = trained.unet.for_sampling(), trained.autoencoder
    if fit:
        unet.spec.require_denoiser("have samplers fitted")
    spec = unet.spec.with_guidance(guidance)
    form.check(spec)
    with reporting(report) as report:
        model = traced_model(
            out.name,
            spec,
            {DENOISER: unet, **(dict(autoencoder.named_children()) if autoencoder else {})},
        )
        if fit is not False and not spec.fixed_steps:
            model = replace(model, fitted=_fit(model, trained.givens, bool(fit), report))
        error = _verify(model, numpy_network(unet))
        write(model, out, form, overwrite, f"the network agrees with PyTorch to {error:.0e}")


def _verify(model: Model, reference: Network) -> float:
    """The file's graph's worst error, over several batch sizes, timesteps and classes."""
    session, spec, worst = Session(file_content(model), usable_cores()), model.spec, 0.0
    for shares in (np.ones(1), np.array([0, 0.03, 0.5])):
        inputs = denoising_inputs(
            start_noise(range(len(shares), 2 * len(shares)), spec.state_shape),
            1 + shares * (spec.schedule.timesteps - 1),
            example_condition(spec, np.linspace(0, spec.no_class, len(shares))),
        )
        worst = max(worst, relative_error(session(inputs), reference(inputs)))
    require(
        worst <= TOLERANCE,
        f"the exported graph is off from PyTorch by {worst:.1e}, so it was not written",
    )
    return worst


def _fit(model: Model, givens: Array | None, asked: bool, report: Report) -> list[Fitted]:
    if model.spec.given and givens is None:
        require(not asked, "samplers are fitted on given pictures, and this model brings none")
        return []
    engine = open_engine(model.denoiser, "auto", "fp32")
    rows = min(engine.batch_size, 24)
    network = engine.network(rows)
    allowed = fitting.PATIENCE if asked else fitting.AIM
    effort, seconds = fitting.choose_effort(network, model.spec, givens, rows, allowed)
    if seconds > fitting.PATIENCE and not asked:
        log.info(
            f"samplers were not fitted, which would take {seconds / 60:.0f} minutes here; "
            "--fit asks for it"
        )
        return []
    log.info(f"fitting samplers, for about {seconds:.0f} s; --no-fit skips this")
    fitted = fitting.fit_samplers(network, model.spec, givens, effort, report)
    scores = [
        f"{len(each.table)}: {each.psnr:.1f}" for each in fitted if each.clip == model.spec.clip
    ]
    log.info(
        f"kept {len(fitted)} tables; steps and dB from converged pictures: "
        f"{', '.join(scores) or 'none'}"
    )
    return fitted
