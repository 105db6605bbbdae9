"""Giving stored weights to a network that was made without memory for them."""

from torch import Tensor, nn

from ddpm_core import limits
from ddpm_core.errors import require


def check_parameters(network: nn.Module, name: str) -> None:
    """Refuse one that is too large to export."""
    count = sum(weight.numel() for weight in network.parameters())
    require(
        count <= limits.PARAMETERS,
        f"the {name} has {count:,} parameters; the limit is {limits.PARAMETERS:,}",
    )


def filled[Network: nn.Module](network: Network, weights: dict[str, Tensor]) -> Network:
    """In fp32 and ready to answer."""
    expected = {name: value.shape for name, value in network.state_dict().items()}
    for name in sorted(expected.keys() | weights.keys()):
        fits = name in weights and weights[name].shape == expected.get(name)
        require(fits, f"its weights do not match its config at {name}")
        require(weights[name].isfinite().all(), f"its weights are not finite at {name}")
    network.load_state_dict({name: value.float() for name, value in weights.items()}, assign=True)
    return network.eval()
