"""Random networks: denoisers, and the networks of a codec."""

import torch
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from ddpm_core.codecs.given import Given
from ddpm_core.spec import Spec
from ddpm_export.trace import trace
from ddpm_inference.model.model import StoredNetwork
from ddpm_inference.model.probe import Probe
from ddpm_inference.model.signature import Signature
from ddpm_training.networks import layers as own
from ddpm_training.networks.architecture import Architecture
from tests.support import random_unet


@st.composite
def unets(draw):
    classes = draw(
        st.sampled_from([{}, {"classes": ("a", "b"), "class_counts": (1, 1), "guidance": 1.0}])
    )
    given = draw(st.sampled_from([None, None, Given(3)]))
    sides = draw(st.integers(5, 41)), draw(st.integers(5, 41))
    spec = Spec(draw(st.integers(1, 4)), *sides, given=given, **classes)
    widths = tuple(draw(st.lists(st.sampled_from([12, 24, 48, 96]), min_size=1, max_size=3)))
    levels = st.lists(st.integers(0, len(widths) - 1), max_size=1).map(tuple)
    shape = Architecture(
        widths,
        blocks=draw(st.integers(1, 2)),
        down_attention=draw(levels),
        up_attention=draw(levels),
        middle_attention=draw(st.booleans()),
        head_width=draw(st.sampled_from([None, 4, 12])),
        groups=draw(st.sampled_from([1, 2, 4])),
        patch=draw(st.integers(1, 3)),
        centred_downsampling=draw(st.booleans()),
        cosine_first=draw(st.booleans()),
        bypass=draw(st.booleans()),
        periodic=draw(st.booleans()),
        lean=draw(st.booleans()),
        scale_shift=draw(st.booleans()),
        residual_down=draw(levels),
        residual_up=draw(levels),
        activation=draw(st.sampled_from(["silu", "silu", "relu"])),
        recentred=draw(st.booleans()),
        middle=draw(st.sampled_from([True, True, False])),
        middle_groups=draw(st.sampled_from([None, 0])),
    )
    return random_unet(spec, shape)


class _Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, x):
        return torch.relu(x + self.second(functional.relu(self.first(torch.tanh(x)))))


class _SelfAttention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Conv2d(width, width, 1) for _ in range(4))
        self.attend = own.Attend(1)

    def forward(self, x):
        return x + self.out(self.attend(self.query(x), self.key(x), self.value(x)))


STAGES = {
    "conv": lambda width: [nn.Conv2d(width, 16, 3, padding=1)],
    "project": lambda width: [nn.Conv2d(width, 6, 1)],
    "halve": lambda width: [own.Downsample(width, centred=True)],
    "enlarge": lambda width: [own.Enlarge()],
    "pool": lambda width: [own.Pool()],
    "patchify": lambda width: [own.Patchify(2)],
    "unpatchify": lambda width: (
        [nn.Conv2d(width, 12, 3, padding=1)] * (width % 4 > 0) + [own.Unpatchify(2)]
    ),
    "norm": lambda width: [nn.GroupNorm(1, width)],
    "relu": lambda width: [nn.ReLU()],
    "tanh": lambda width: [nn.Tanh()],
    "silu": lambda width: [nn.SiLU()],
    "residual": lambda width: [_Residual(width)],
    "attention": lambda width: [_SelfAttention(width)],
}


def codec_network(x_shape, stages):
    """A network of x alone, as an encoder or a decoder is: its stored form and PyTorch's."""
    torch.manual_seed(0)
    module, x = nn.Sequential().eval(), torch.zeros(1, *x_shape)
    for stage in stages.split():
        module.extend(STAGES[stage](module(x).shape[1]))
    module.requires_grad_(False)
    signature = Signature(x_shape, {}, "result", tuple(module(x).shape[1:]))

    def network(batch):
        return module(torch.tensor(batch["x"])).numpy()

    probe = Probe.record(network, signature)
    return StoredNetwork(signature, trace(module, signature), probe), network


def codec_networks():
    """Each stage comes once at most, which keeps the maps small."""
    x_shapes = st.tuples(st.sampled_from([3, 4, 16]), st.integers(3, 14), st.integers(3, 14))
    stages = st.lists(st.sampled_from(list(STAGES)), min_size=1, max_size=7, unique=True)
    return st.builds(codec_network, x_shapes, stages.map(" ".join))


AUTOENCODER = {
    "encoder": ((3, 37, 44), "patchify conv relu residual patchify residual halve project tanh"),
    "decoder": ((4, 5, 7), "unpatchify tanh conv enlarge residual unpatchify relu conv unpatchify"),
}
