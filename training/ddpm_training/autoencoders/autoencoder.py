"""An encoder and its decoder, rebuilt from plain data."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from ddpm_core.errors import blame, check_choice, require
from ddpm_training.autoencoders import kl, small, tiny, vq
from ddpm_training.networks.weights import check_parameters, filled

Config = dict[str, Any]
"""JSON data: a `kind`, the latents' `channels`, and for `encoder` and `decoder` the other
arguments of the function of that name in the kind's module. Stored runs hold these, so their
meaning is fixed.
"""

_KINDS = {"small": small, "kl": kl, "tiny": tiny, "vq": vq}


class Autoencoder(nn.Module):
    """Between RGB in -1…1, (N, 3, H, W), and latents, (N, channels, H / factor, W / factor).

    Both halves are deterministic. The decoder's answer is not clipped.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        check_choice("an autoencoder's kind", config["kind"], _KINDS)
        kind = _KINDS[config["kind"]]
        self.config = config
        self.channels: int = config["channels"]
        self.factor: int = kind.factor(len(config["encoder"]["blocks"]))
        self.encoder: nn.Module = kind.encoder(self.channels, **config["encoder"])
        self.decoder: nn.Module = kind.decoder(self.channels, **config["decoder"])


def with_weights(config: Config, weights: dict[str, Tensor]) -> Autoencoder:
    """The networks with stored weights, in fp32 and ready to answer."""
    with torch.device("meta"):
        autoencoder = Autoencoder(config)
    check_parameters(autoencoder, "autoencoder")
    return filled(autoencoder, weights).requires_grad_(False)


def serialise(autoencoder: Autoencoder) -> bytes:
    """A safetensors file of the weights in fp16, with the config."""
    weights = {name: each.half().contiguous() for name, each in autoencoder.state_dict().items()}
    return save(weights, {"autoencoder": json.dumps(autoencoder.config)})


def read_autoencoder(path: Path) -> Autoencoder:
    """Open what `serialise` wrote."""
    with blame(f"{path} cannot be read as an autoencoder"):
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        require(
            "autoencoder" in metadata,
            "it holds no config; for a diffusers autoencoder, give the folder with its config.json",
        )
        return with_weights(json.loads(metadata["autoencoder"]), load_file(path))
