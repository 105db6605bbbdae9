"""The levels of a lean UNet, which spends its arithmetic on width.

The paper's UNet joins a skip to every block on the way up, and so spends most of its time there.
Here each level has one skip, which is added (Hoogeboom et al. 2024, "Simpler Diffusion"), and a
map changes its size through a 1×1 convolution.
"""

from typing import Any

from torch import Tensor, nn

from ddpm_training.networks.architecture import Architecture
from ddpm_training.networks.blocks import Level
from ddpm_training.networks.layers import Patchify, Unpatchify


class LeanLevels(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        *upper, last = widths = architecture.widths
        blocks, steps = architecture.blocks, list(zip(upper, widths[1:], strict=True))

        def way(attending: tuple[int, ...]) -> nn.ModuleList:
            return nn.ModuleList(
                Level([width] * blocks, width, blocks * (level in attending), architecture)
                for level, width in enumerate(upper)
            )

        self.down, self.up = way(architecture.down_attention), way(architecture.up_attention)
        self.patchify, self.unpatchify = Patchify(2), Unpatchify(2)
        self.halvers = nn.ModuleList(nn.Conv2d(4 * above, below, 1) for above, below in steps)
        self.doublers = nn.ModuleList(nn.Conv2d(below, 4 * above, 1) for above, below in steps)
        attending = len(upper) in architecture.down_attention + architecture.up_attention
        attentions = blocks * (2 if attending else architecture.middle_attention)
        self.bottom = Level([last] * 2 * blocks, last, attentions, architecture)

    def forward(self, h: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """The last map, and the one that leaves the first level on the way down."""
        entered, skips = h, []
        level: Any
        for level, halve in zip(self.down, self.halvers, strict=True):
            skips.append(level.through(h, condition))
            h = halve(self.patchify(skips[-1]))
        h = self.bottom.through(h, condition)
        for level, double, skip in reversed(list(zip(self.up, self.doublers, skips, strict=True))):
            h = level.through(self.unpatchify(double(h), skip) + skip, condition)
        return h, skips[0] if skips else entered
