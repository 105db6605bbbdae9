"""What every kind of data ends in: a config, a network and a task."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch

from ddpm_core.arrays import Array
from ddpm_core.codecs.codec import Codec
from ddpm_core.codecs.latents import Latents
from ddpm_core.codecs.sprites import Sprites
from ddpm_core.spec import Spec
from ddpm_training.autoencoders.autoencoder import Autoencoder
from ddpm_training.config import planning, sizing
from ddpm_training.data.augmentation import FEATURES, Versions
from ddpm_training.data.dataset import Pictures
from ddpm_training.data.examples import Examples
from ddpm_training.data.sources.source import Source
from ddpm_training.loop.objectives import Loss, Task, denoising, squared_error
from ddpm_training.loop.session import Start, TrainingSession
from ddpm_training.networks.architecture import Architecture
from ddpm_training.networks.unet import UNet, outline
from ddpm_training.options import Options
from ddpm_training.runs.checkpoint import Config
from ddpm_training.runs.trained import Trained


@dataclass(frozen=True, eq=False)
class Prepared:
    """The data, read for a model with this spec."""

    spec: Spec
    pictures: Pictures
    examples: Callable[[Versions], Examples]
    codec: Codec
    """Ready to work."""
    autoencoder: Autoencoder | None = None
    excess_copies: Callable[[Array], float] | None = None
    periodic: bool = False


def asked(options: Options, loss: Loss) -> dict[str, Any]:
    """All that a run must be given again to resume. A loss can be stored only by its name."""
    name = None if loss is squared_error else getattr(loss, "__name__", type(loss).__name__)
    return asdict(options) | {"loss": name}


def checked_architecture(
    spec: Spec, options: Options, work: float, base: Trained | None
) -> Architecture:
    inherited = base.unet.architecture if base else None
    given = spec.given.network_channels if spec.given else 0
    lean = isinstance(spec.codec, Latents)
    architecture = sizing.choose_architecture(
        spec.state_shape, options, work, inherited, given, lean
    )
    architecture.check_maps(spec.height, spec.width)
    outline(spec, architecture)
    return architecture


def _against_speckle(
    spec: Spec, network: Architecture, options: Options, work: float
) -> tuple[Spec, Architecture]:
    """A briefly trained network leaves noise behind, unless it predicts x_0 and has no bypass.

    It then errs towards blur, which suits pictures but would falsify measurements.
    """
    pictures = type(spec.codec) in (Codec, Sprites) and not spec.given
    quick = pictures and sizing.for_minutes(spec.state_shape, options, work)
    clean = quick or sizing.leaves_speckle(spec.channels, network)
    if clean and spec.prediction == "v" and not options.prediction:
        spec = replace(spec, prediction="x0")
    if quick:
        network = replace(sizing.made_quick(network), bypass=spec.prediction != "x0")
    return spec, network


def _begin(
    data: Prepared, source: Source, options: Options, session: TrainingSession, base: Trained | None
) -> tuple[Config, UNet]:
    spec, on_gpu = data.spec, session.hardware.device.type == "cuda"
    recipe = planning.choose_recipe(
        spec, len(data.pictures.training), options, session.work, on_gpu
    )
    # The paper mirrors pictures without saying so, which is harmless only with no classes.
    mirrors = recipe.flips and (options.preset != "paper" or bool(spec.classes))
    architecture = replace(
        checked_architecture(spec, options, session.work, base),
        alterations=len(FEATURES) if recipe.augmentations else int(mirrors),
        periodic=data.periodic and options.preset != "paper",
    )
    if not base:
        spec, architecture = _against_speckle(spec, architecture, options, session.work)
    torch.manual_seed(recipe.seed)
    network = UNet(spec, architecture)
    if base:
        network.inherit(base.unet)
    else:
        network.initialise(as_paper=options.preset == "paper")
    return Config(spec, architecture, recipe, {}, source.location, source.fingerprint), network


def start_on(
    data: Prepared,
    loss: Loss,
    source: Source,
    options: Options,
    session: TrainingSession,
    base: Trained | None,
) -> Start:
    """A saved run goes on as it is. A new one begins with `base`'s weights, if there is one."""
    config, fresh = (
        (session.saved, None) if session.saved else _begin(data, source, options, session, base)
    )
    examples = data.examples(Versions(config.recipe.flips, config.recipe.augmentations))
    objective = denoising(config.spec, config.recipe.time_draw, loss)
    task = Task(examples, objective, data.codec, data.autoencoder, data.excess_copies)
    return Start(replace(config, options=asked(options, loss)), task, fresh)
