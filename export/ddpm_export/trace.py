"""PyTorch's networks as lists of layers."""

import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx, nn
from torch.nn import functional

from ddpm_core.spec import Spec
from ddpm_inference.model.layers import Layer
from ddpm_inference.model.model import Model, StoredNetwork
from ddpm_inference.model.probe import Probe
from ddpm_inference.model.signature import Signature, signatures
from ddpm_training.networks import layers as own
from ddpm_training.networks.adapter import numpy_network

_FUNCTIONS = {
    operator.add: "add",
    torch.cat: "concat",
    functional.silu: "silu",
    functional.relu: "relu",
    torch.relu: "relu",
    torch.tanh: "tanh",
}


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        whole = type(module).__module__ == own.__name__ or isinstance(module, nn.Conv2d)
        return whole or super().is_leaf_module(module, name)


class _Shapes(fx.Interpreter):
    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        node.meta["shape"] = None if result is None else tuple(result.shape[1:])
        return result


def _describe(module: nn.Module) -> tuple[str, dict[str, Any]] | None:
    """A module's operation and settings; None if it does nothing outside training."""
    match module:
        case nn.Identity() | nn.Dropout() | own.Patchify(patch=1) | own.Unpatchify(patch=1):
            return None
        case own.Downsample(centred=False):
            return "conv", {"stride": 2, "pads": [0, 0, 2, 2]}
        case nn.Conv2d():
            wraps = {"wraps": True} if module.padding_mode == "circular" else {}
            return "conv", {"stride": module.stride[0], "pads": [module.padding[0]] * 4, **wraps}
        case own.Rescale():
            return "conv", {"stride": 1, "pads": [0] * 4}
        case nn.GroupNorm():
            return "norm", {"groups": module.num_groups, "eps": module.eps}
        case own.Sinusoid():
            return "sinusoid", {"cosine_first": module.cosine_first}
        case own.Attend():
            return "attend", {"heads": module.heads}
        case own.Patchify() | own.Unpatchify():
            return type(module).__name__.lower(), {"patch": module.patch}
        case nn.Embedding():
            return "lookup", {}
    return type(module).__name__.lower(), {}


def trace(network: nn.Module, signature: Signature) -> list[Layer]:
    """The network's `forward` takes x first, and the signature's other inputs by their names."""
    graph, example = _Tracer().trace(network), signature.example(0, 1)
    first, *others = graph.find_nodes(op="placeholder")
    names = {first: "x"} | {node: str(node.target) for node in others}
    with torch.no_grad():
        given = (torch.tensor(example[n]) if n in example else None for n in names.values())
        _Shapes(network, graph=graph).run(*given)

    layers = []
    for node in graph.nodes:
        names.setdefault(node, node.name)
        read: list[fx.Node] = []  # `all_input_nodes` would drop a map that is joined to itself
        fx.node.map_arg((node.args, node.kwargs), read.append)
        inputs = [names[each] for each in read]
        settings: dict[str, Any] = {}
        weights: dict[str, torch.Tensor] = {}
        if node.op == "call_function":
            op = _FUNCTIONS[node.target]
        elif node.op == "call_module":
            module = network.get_submodule(node.target)
            if isinstance(module, own.Enlarge | own.Unpatchify):
                del inputs[1:]  # gave only a size
            if (described := _describe(module)) is None:
                names[node] = inputs[0]
                continue
            op, settings = described
            weights = module.state_dict()
            if isinstance(module, own.Sinusoid):
                weights = {"frequencies": module.frequencies()}
            elif isinstance(module, own.Rescale):
                weights = module.as_convolution(node.meta["shape"][0])
        else:
            continue
        arrays = {role: value.contiguous().numpy() for role, value in weights.items()}
        layers.append(Layer(op, node.name, tuple(inputs), node.meta["shape"], settings, arrays))
    return layers


def traced_model(name: str, spec: Spec, modules: Mapping[str, nn.Module]) -> Model:
    """`modules` has each network that the spec needs, by its name."""
    networks = {
        role: StoredNetwork(
            signature,
            trace(modules[role], signature),
            Probe.record(numpy_network(modules[role]), signature),
        )
        for role, signature in signatures(spec).items()
    }
    return Model(name, spec, networks)
