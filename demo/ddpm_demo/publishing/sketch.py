"""A quick stand-in for a model's decoder, with which a browser can show every step."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ddpm_core.codecs.latents import DECODER, Latents
from ddpm_core.diffusion.noise import start_noise
from ddpm_core.network import Inputs
from ddpm_core.sampling.loop import finish
from ddpm_inference import Pipeline
from ddpm_inference.model.layers import Layer
from ddpm_inference.model.model import Model

_PICTURES, _POSITIONS, _RIDGE = 16, 4096, 1e-3


def sketching(pipeline: Pipeline) -> Model:
    """The model, with one 3×3 convolution for a decoder, fitted to its own by least squares."""
    model, codec, spec = pipeline.model, pipeline.codec, pipeline.spec
    if not isinstance(codec, Latents):
        return model
    assert codec.network
    count = min(_PICTURES, -(-_POSITIONS // (spec.height * spec.width)))
    clean = finish(pipeline.denoise(count, seed=0))
    noisy = spec.schedule.diffuse(
        clean, start_noise(range(count), spec.state_shape), spec.schedule.timestep(0.3)
    )
    latents, side = codec.to_latents(np.concatenate([clean, noisy])), codec.factor
    pictures = np.concatenate([codec.network(DECODER)(Inputs(x=each[None])) for each in latents])

    padded = np.pad(latents, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = sliding_window_view(padded, (3, 3), (2, 3)).transpose(0, 2, 3, 1, 4, 5)
    x = np.pad(windows.reshape(-1, 9 * spec.channels), [(0, 0), (0, 1)], constant_values=1)
    squares = pictures.clip(-1, 1).reshape(-1, 3, spec.height, side, spec.width, side)
    y = squares.transpose(0, 2, 4, 1, 3, 5).reshape(len(x), -1)
    gram = x.T.astype(float) @ x
    fitted = np.linalg.solve(gram + _RIDGE * np.diag(np.diag(gram)), x.T @ y).astype(np.float32)

    decoder = model.networks[DECODER]
    weights = {"weight": fitted[:-1].T.reshape(-1, spec.channels, 3, 3), "bias": fitted[-1]}
    shape = 3 * side**2, spec.height, spec.width
    layers = [
        Layer("conv", "squares", ("x",), shape, {"stride": 1, "pads": [1] * 4}, weights),
        Layer("unpatchify", "sketch", ("squares",), pictures.shape[1:], {"patch": side}, {}),
    ]
    return replace(model, networks={**model.networks, DECODER: replace(decoder, layers=layers)})
