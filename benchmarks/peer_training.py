"""The training loop of diffusers' example, at the best settings that we found for short runs."""

import time

import numpy as np
import torch
from diffusers import DDPMPipeline, DDPMScheduler, EMAModel, UNet2DModel

from benchmarks.peers import autocast
from ddpm_core.images.pixels import to_values

BATCH = 16


def peer_network(size, channels, widths, given=0):
    torch.manual_seed(0)
    unet = UNet2DModel(
        size,
        channels + given,
        channels,
        block_out_channels=widths,
        layers_per_block=1,
        down_block_types=["DownBlock2D"] * len(widths),
        up_block_types=["UpBlock2D"] * len(widths),
        norm_num_groups=8,
    )
    return unet.to(memory_format=torch.channels_last)


def train_peer(unet, draw, seconds, prediction="epsilon"):
    """With a rate of 1e-3 and averaged weights. Only the loop is timed.

    `draw()` gives a batch of pictures in −1…1, and then any that the network is given beside them.
    """
    scheduler = DDPMScheduler()
    optimiser = torch.optim.AdamW(unet.parameters(), 1e-3, (0.95, 0.999), weight_decay=1e-6)
    average = EMAModel(unet.parameters(), use_ema_warmup=True, power=0.75)
    began = time.monotonic()
    while (done := (time.monotonic() - began) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = 1e-3 * min(
            done / 0.02 + 0.01, (1 + np.cos(np.pi * done)) / 2
        )
        clean, *given = map(torch.tensor, draw())
        t, noise = torch.randint(1000, (len(clean),)), torch.randn_like(clean)
        with autocast():
            answer = unet(torch.cat([scheduler.add_noise(clean, noise, t), *given], 1), t).sample
        torch.nn.functional.mse_loss(
            answer.float(), noise if prediction == "epsilon" else clean
        ).backward()
        torch.nn.utils.clip_grad_norm_(unet.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
        average.step(unet.parameters())
    average.copy_to(unet.parameters())
    return unet.eval()


def save_peer(unet, folder, prediction="epsilon"):
    """As a pipeline that ddpm-export takes."""
    plain = unet.to(memory_format=torch.contiguous_format)
    DDPMPipeline(plain, DDPMScheduler(prediction_type=prediction)).save_pretrained(folder)


def train_peer_on(pixels, widths, seconds, folder, prediction="epsilon"):
    """On (N, C, H, W) bytes."""
    random, (_, channels, *size) = np.random.default_rng(0), pixels.shape
    unet = train_peer(
        peer_network(size, channels, widths),
        lambda: [to_values(random.choice(pixels, BATCH))],
        seconds,
        prediction,
    )
    save_peer(unet, folder, prediction)
