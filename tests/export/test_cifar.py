"""A real model that we did not train. It is downloaded once (143 MB)."""

import numpy as np
import torch
from diffusers import DDIMScheduler, UNet2DModel

from tests.support import read_folder, succeed

CIFAR = "google/ddpm-cifar10-32"


def test_ddim_pictures_agree_with_diffusers_to_55_db(tmp_path):
    x = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    np.save(tmp_path / "noise.npy", x)
    succeed("ddpm-export", CIFAR, "--no-fit", cwd=tmp_path)
    options = "--noise", "noise.npy", "--sampler", "ddim", "--steps", 20, "--device", "cpu"
    said = succeed(
        "ddpm-infer", "model.onnx", *options, cwd=tmp_path, memory_bytes=1_500_000_000
    ).stderr
    assert "tuned graph" in said

    unet = UNet2DModel.from_pretrained(CIFAR)
    scheduler = DDIMScheduler.from_pretrained(CIFAR, timestep_spacing="trailing")
    scheduler.set_timesteps(20)
    with torch.no_grad():
        for t in scheduler.timesteps:
            x = scheduler.step(unet(x, t).sample, t, x, use_clipped_model_output=True).prev_sample
    expected = ((x.clamp(-1, 1) + 1) * 127.5).round().permute(0, 2, 3, 1).numpy()
    assert np.mean((read_folder(tmp_path / "out") - expected) ** 2) < 255**2 / 10**5.5
