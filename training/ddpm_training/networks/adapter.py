"""PyTorch's networks as the sampling loop and the codecs see them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ddpm_core.arrays import Array
from ddpm_core.codecs.codec import Codec
from ddpm_core.network import Inputs, Network


def ready_codec[AnyCodec: Codec](
    codec: AnyCodec, networks: nn.Module | None, device: torch.device
) -> AnyCodec:
    """The codec, running on the children of `networks` that have the names that it asks for."""
    if networks is None:
        return codec
    networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return codec.with_networks(lambda name: numpy_network(networks.get_submodule(name)))


def numpy_network(module: nn.Module) -> Network:
    device = next(module.parameters()).device

    @torch.no_grad()
    def network(inputs: Inputs) -> Array:
        tensors = {name: torch.tensor(each, device=device) for name, each in inputs.items()}
        return module(tensors.pop("x"), **tensors).float().contiguous().cpu().numpy()

    return network


class OnDevice(Tensor):
    """A tensor that answers the few NumPy calls of the sampling loop without leaving its device."""

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any) -> Any:
        return getattr(torch, ufunc.__name__)(*operands)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        name = "tensor_split" if function is np.split else function.__name__
        return getattr(torch, name)(*arguments, **options)


def resident_network(module: nn.Module) -> Network:
    """For a loop whose state is `OnDevice`."""

    @torch.no_grad()
    def network(inputs: Inputs) -> Any:
        x: Any = inputs["x"]
        tensors = {
            name: torch.as_tensor(each, device=x.device).as_subclass(Tensor)
            for name, each in inputs.items()
        }
        return module(**tensors).float().as_subclass(OnDevice)

    return network
