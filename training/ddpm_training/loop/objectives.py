"""What training minimises."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ddpm_core.arrays import Array
from ddpm_core.codecs.codec import Codec
from ddpm_core.codecs.labels import Labels
from ddpm_core.codecs.latents import Latents
from ddpm_core.diffusion.prediction import target, to_clean
from ddpm_core.errors import require
from ddpm_core.network import Condition, denoising_inputs
from ddpm_core.spec import Spec
from ddpm_training.autoencoders.autoencoder import Autoencoder
from ddpm_training.data.batches import Batch
from ddpm_training.data.examples import Examples
from ddpm_training.data.sources.source import UNLABELLED
from ddpm_training.recipe import TimeDraw

TorchNetwork = Callable[..., Tensor]
"""Takes its inputs as keywords."""
Objective = Callable[[TorchNetwork, Batch], Tensor]

LABEL_DROPOUT = 0.1
"""The share of pictures shown without their class, for guidance and for edits."""


@dataclass(frozen=True)
class Task:
    """What a session trains on."""

    examples: Examples
    objective: Objective
    codec: Codec
    """Ready to decode previews."""
    autoencoder: Autoencoder | None = None
    """The codec's networks, which every checkpoint holds too."""
    excess_copies: Callable[[Array], float] | None = None
    """The share of these samples that copy a training picture, beyond what real pictures do."""


@dataclass(frozen=True)
class Denoising:
    """What a loss is computed from: a batch of noised states, and the network's answer to them."""

    prediction: Tensor
    target: Tensor
    """What the prediction should be: ε, v or x_0."""
    clean: Tensor
    """x_0."""
    noisy: Tensor
    """x_t."""
    t: Array
    spec: Spec

    @property
    def guess(self) -> Tensor:
        """The x̂_0 that the prediction amounts to."""
        return to_clean(
            self.spec.prediction, self.spec.schedule, self.noisy, self.prediction, self.t
        )


Loss = Callable[[Denoising], Tensor]


def squared_error(batch: Denoising) -> Tensor:
    return functional.mse_loss(batch.prediction, batch.target)


def predict(network: TorchNetwork, x: Tensor, t: Array, condition: Condition) -> Tensor:
    """The network's answer at the paper's timesteps `t`."""
    inputs = denoising_inputs(x, t, condition)
    tensors = {name: torch.as_tensor(each, device=x.device) for name, each in inputs.items()}
    return network(**tensors).float()


def draw_timesteps(draw: TimeDraw, spec: Spec, batch: Batch) -> Array:
    """Uniform on 1…T, or mostly at the noise levels where pictures take shape.

    There log σ is normal (Karras et al. 2022, section 5), and higher for larger pictures
    (Hoogeboom et al. 2023, section 3.1). It is higher again for pairs, since the given picture is
    needed only where x_t hides the answer, and labels take the most noise to hide. Latents are
    given a narrower range. A few stay uniform, so that every t is learnt.
    """
    uniform = np.floor(batch.timestep_draw * spec.schedule.timesteps) + 1
    if draw == "uniform":
        return uniform
    larger = max(0, np.log(spec.height * spec.width / 32**2) / 2)
    paired = bool(spec.given) + isinstance(spec.codec, Labels)
    centre, spread, rest = (0, 0.9, 0.05) if isinstance(spec.codec, Latents) else (0.1, 1.4, 0.1)
    normal = NormalDist(centre + larger + paired, spread)
    levels = np.exp([normal.inv_cdf(each) for each in np.clip(batch.level_draw, 1e-9, 1 - 1e-9)])
    return np.where(batch.mixture_draw < rest, uniform, spec.schedule.timestep(levels))


def denoising(spec: Spec, draw: TimeDraw, loss: Loss = squared_error) -> Objective:
    """Algorithm 1 of Ho et al. 2020, when the prediction is ε and the draw is uniform."""

    def objective(network: TorchNetwork, batch: Batch) -> Tensor:
        t = draw_timesteps(draw, spec, batch)
        hidden = (batch.labels == UNLABELLED) | (batch.label_dropout_draw < LABEL_DROPOUT)
        x = spec.schedule.diffuse(batch.clean, batch.noise, t)
        condition = spec.condition(np.where(hidden, spec.no_class, batch.labels), batch.given)
        # This copies to the device, which waits for all that is queued there, so it comes first.
        wanted = target(spec.prediction, spec.schedule, batch.clean, batch.noise, t)
        answer = predict(network, x, t, Condition(condition, alterations=batch.alterations))
        found = loss(Denoising(answer[:, : spec.channels], wanted, batch.clean, x, t, spec))
        require(isinstance(found, Tensor), "the loss must return a tensor")
        if not spec.autoguided:
            return found.mean()
        rough = functional.mse_loss(answer[:, spec.channels :], wanted)
        return found.mean() + (rough - rough.detach())  # its gradient, without its value

    return objective
