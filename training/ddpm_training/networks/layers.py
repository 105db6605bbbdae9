"""The UNet's operations that torch.nn lacks. Export translates each as a whole."""

import math
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

_FEW_POSITIONS = 256
"""Up to here, attention's whole matrix of weights takes little memory."""


def conv3x3(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1)


class Sinusoid(nn.Module):
    """The timestep as sines and cosines (Vaswani et al. 2017, section 3.5)."""

    def __init__(self, width: int, shift: float, cosine_first: bool) -> None:
        super().__init__()
        self.half_width, self.shift, self.cosine_first = width // 2, shift, cosine_first

    def frequencies(self, device: torch.device | None = None) -> Tensor:
        exponents = -math.log(10_000) * torch.arange(self.half_width, device=device).float()
        return torch.exp(exponents / (self.half_width - self.shift))

    def forward(self, t: Tensor) -> Tensor:
        angles = t[:, None] * self.frequencies(t.device)
        waves = [angles.sin(), angles.cos()]
        return torch.cat(waves[::-1] if self.cosine_first else waves, 1)


class Shift(nn.Module):
    """Add one vector for each picture to all its positions."""

    def forward(self, x: Tensor, vector: Tensor) -> Tensor:
        return x + vector[:, :, None, None]


class Scale(nn.Module):
    """Multiply all the positions of each picture by one vector."""

    def forward(self, x: Tensor, vector: Tensor) -> Tensor:
        return x * vector[:, :, None, None]


class Rescale(nn.Module):
    """A fixed gain and offset, the same for every value."""

    def __init__(self, gain: float, offset: float = 0.0) -> None:
        super().__init__()
        self.gain, self.offset = gain, offset

    def as_convolution(self, channels: int) -> dict[str, Tensor]:
        weight = self.gain * torch.eye(channels)[:, :, None, None]
        return {"weight": weight, "bias": torch.full((channels,), float(self.offset))}

    def forward(self, x: Tensor) -> Tensor:
        return self.gain * x + self.offset


class Quantise(nn.Module):
    """Replace each position by the nearest vector of a codebook (van den Oord et al. 2017)."""

    def __init__(self, codes: int, channels: int) -> None:
        super().__init__()
        self.codebook = nn.Parameter(torch.randn(codes, channels))

    def _nearest(self, picture: Tensor) -> Tensor:
        # Channel by channel, to round as the exported graph does.
        pairs = zip(picture.float(), self.codebook.T, strict=True)
        squares = ((plane[..., None] - values).square_() for plane, values in pairs)
        return reduce(Tensor.add_, squares).argmin(-1)

    def forward(self, x: Tensor) -> Tensor:
        return self.codebook[torch.stack(list(map(self._nearest, x)))].permute(0, 3, 1, 2)


class Attend(nn.Module):
    """Scaled dot-product attention among the positions of a map."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        q, k, v = (
            each.permute(0, 2, 3, 1).flatten(1, 2).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for each in (query, key, value)
        )
        q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
        if q.is_cpu and q.dtype == torch.bfloat16 and q.shape[2] <= _FEW_POSITIONS:
            # The fused kernel's backward pass is several times slower there.
            mixed = (q * q.shape[3] ** -0.5 @ k.mT).softmax(-1) @ v
        else:
            mixed = functional.scaled_dot_product_attention(q, k, v)
        return mixed.transpose(1, 2).flatten(2).unflatten(1, query.shape[2:]).permute(0, 3, 1, 2)


class Downsample(nn.Conv2d):
    """Halve a map, rounding up. The paper pads only below and to the right."""

    def __init__(self, width: int, centred: bool) -> None:
        super().__init__(width, width, 3, stride=2, padding=int(centred))
        self.centred = centred

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input if self.centred else functional.pad(input, (0, 2, 0, 2)))


class Pool(nn.Module):
    """Halve a map, rounding up, by averaging each square of 2×2 positions."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.avg_pool2d(x, 2, ceil_mode=True)


def _cropped(x: Tensor, like: Tensor | None) -> Tensor:
    return x if like is None else x[..., : like.shape[2], : like.shape[3]]


class Enlarge(nn.Module):
    """Double a map by repeating positions, and crop it to the size of `like` if that is given."""

    def forward(self, x: Tensor, like: Tensor | None = None) -> Tensor:
        return _cropped(functional.interpolate(x, scale_factor=2.0), like)


class Patchify(nn.Module):
    """Move each square of pixels into channels, padding with zeros below and to the right."""

    def __init__(self, patch: int) -> None:
        super().__init__()
        self.patch = patch

    def forward(self, x: Tensor) -> Tensor:
        padded = functional.pad(x, (0, -x.shape[3] % self.patch, 0, -x.shape[2] % self.patch))
        return functional.pixel_unshuffle(padded, self.patch)


class Unpatchify(nn.Module):
    """Undo `Patchify` for pictures the size of `like`."""

    def __init__(self, patch: int) -> None:
        super().__init__()
        self.patch = patch

    def forward(self, x: Tensor, like: Tensor | None = None) -> Tensor:
        return _cropped(functional.pixel_shuffle(x, self.patch), like)
