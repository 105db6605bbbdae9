"""From a network to a denoiser, and the wrappers that change one."""

from collections.abc import Callable

import numpy as np

from ddpm_core.arrays import Array, mix
from ddpm_core.diffusion.prediction import to_clean
from ddpm_core.network import Condition, Inputs, Network, denoising_inputs
from ddpm_core.sampling.loop import Denoiser
from ddpm_core.spec import Spec


def denoiser_of(network: Network, spec: Spec, condition: Condition) -> Denoiser:
    """The denoiser for one batch, whose pictures have this condition."""

    def denoise(x: Array, t: float) -> Array:
        prediction = network(denoising_inputs(x, t, condition))
        return to_clean(spec.prediction, spec.schedule, x, prediction, t)

    return denoise


def predicting(network: Network, channels: int, keep: Callable[[Array], None] | None) -> Network:
    """The prediction alone, of a network that also answers with a variance. `keep` gets that."""

    def predict(inputs: Inputs) -> Array:
        answer = network(inputs)
        if keep:
            keep(answer[:, channels:])
        return answer[:, :channels]

    return predict


def guided(network: Network, guidance: float, no_class: int) -> Network:
    """Classifier-free guidance (Ho and Salimans 2022): 0 ignores the class, 1 adds nothing."""
    if guidance == 1:
        return network

    def predict(inputs: Inputs) -> Array:
        with_class, without = np.split(network(inputs.followed_by(inputs.with_label(no_class))), 2)
        return without + float(guidance) * (with_class - without)

    return predict


def autoguided(network: Network, guidance: float, channels: int) -> Network:
    """Guidance away from the network's own rough answer, which has its faults in greater measure.

    It is the autoguidance of Karras et al. 2024, with no second network and no second call.
    Each channel's mean is left unguided, since guiding it would saturate the picture's colours.
    """

    def predict(inputs: Inputs) -> Array:
        answer = network(inputs)
        fine, rough = answer[:, :channels], answer[:, channels:]
        if guidance == 1:
            return fine
        gap = fine - rough
        gap = gap - gap.mean(2, keepdims=True).mean(3, keepdims=True)
        # A step graph reads the guidance as an input, so it must appear here as it is.
        return fine - gap + float(guidance) * gap

    return predict


def blended(network: Network, other: int, shares: Array) -> Network:
    """Mix each picture's answer with a share of the answer for the class `other`."""
    return lambda inputs: mix(
        1 - shares, network(inputs), shares, network(inputs.with_label(other))
    )


def clipped(denoiser: Denoiser, bound: float) -> Denoiser:
    """Keep x̂_0 inside the range of finished states."""
    return lambda x, t: np.clip(denoiser(x, t), -bound, bound)


def masked(denoiser: Denoiser, known: Array, repaint: Array) -> Denoiser:
    """Answer with the known state wherever `repaint` is false (Wang, Yu and Zhang 2023)."""
    return lambda x, t: np.where(repaint, denoiser(x, t), known)
