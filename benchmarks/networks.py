"""The networks that are timed, each as a diffusers folder."""

import torch
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

from benchmarks.harness import CACHE, CIFAR, export_path
from ddpm_export.export import export

# Size, widths, blocks, levels with attention, and channels in a head. Weights are random.
SHAPES = {
    "64 px": (64, (128, 128, 256, 256), 2, (2,), None),
    "128 px": (128, (64, 128, 128, 256, 256), 2, (3,), None),
    "256 px": (256, (64, 64, 128, 128, 256, 256), 2, (4,), None),
    "44x60, 96 wide, 6 heads": ((44, 60), (96, 192, 192), 1, (2,), 32),
    "30x18, 64 wide, 20 heads": ((30, 18), (64, 160), 2, (1,), 8),
}
BUNDLED = {
    "bundled": ("fashion-mnist", "denoiser"),
    "flowers": ("flowers", "denoiser"),
    "flowers' decoder": ("flowers", "decoder"),
}
"""The model and its network."""
NAMES = [*BUNDLED, "CIFAR-10", *SHAPES]


def diffusers_folder(name):
    if name == "CIFAR-10":
        return CIFAR
    folder = CACHE / name.replace(" ", "")
    if not folder.exists():
        size, widths, blocks, attention, head_width = SHAPES[name]
        kinds = ["Attn" * (level in attention) for level in range(len(widths))]
        torch.manual_seed(0)
        unet = UNet2DModel(
            size,
            block_out_channels=widths,
            layers_per_block=blocks,
            down_block_types=[f"{kind}DownBlock2D" for kind in kinds],
            up_block_types=[f"{kind}UpBlock2D" for kind in reversed(kinds)],
            attention_head_dim=head_width,
        )
        DDPMPipeline(unet, DDPMScheduler()).save_pretrained(folder)
    return folder


def model_file(name):
    if name in BUNDLED:
        return BUNDLED[name][0]
    path = export_path(f"{name.replace(' ', '')}-unfitted")
    if not path.exists():
        export(diffusers_folder(name), path, fit=False)
    return path


class Peer(torch.nn.Module):
    def __init__(self, source):
        super().__init__()
        self.unet = DDPMPipeline.from_pretrained(source).unet

    def forward(self, x, t):
        return self.unet(x, t).sample
