"""Checks and times the whole CUDA path, and prints a report to paste into a bug report."""

import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import torch
import typer

from benchmarks.harness import CIFAR, DOCS, interleaved, publish, timed
from benchmarks.networks import Peer, model_file
from ddpm_core.diffusion.noise import start_noise
from ddpm_core.images.pixels import psnr
from ddpm_core.network import Condition, denoising_inputs
from ddpm_core.sampling.loop import finish
from ddpm_inference import Pipeline
from ddpm_inference.backends.devices import examine
from ddpm_training.options import Budget, Machine
from ddpm_training.train import train


@torch.inference_mode()
def peer_calls(module, x, repeats):
    """Inputs stay on the device, as they do in diffusers' own loop."""
    for _ in range(repeats):
        answer = module(x, x.new_full((len(x),), 500, dtype=torch.float32))
    answer.sum().item()


def our_calls(network, x, repeats):
    for _ in range(repeats):
        network(denoising_inputs(x, 501, Condition()))


def sampling(device, large, repeats, compiled):
    """Milliseconds a call of the CIFAR-10 network, beside diffusers eager and compiled."""
    half, exact = (Pipeline.load(model_file("CIFAR-10"), device, each) for each in ("auto", "fp32"))
    peers = {"diffusers": (Peer(CIFAR).to(device).eval(), torch.float32)}
    if compiled:
        module = Peer(CIFAR).to(device, torch.float16, memory_format=torch.channels_last).eval()
        peers["fp16, compiled"] = (
            torch.compile(module, mode="reduce-overhead", dynamic=False),
            torch.float16,
        )
    rows = []
    for count in (1, large):
        x = start_noise(range(count), half.spec.state_shape)
        entrants = {
            name: partial(peer_calls, module, torch.tensor(x).to(device, kind), repeats)
            for name, (module, kind) in peers.items()
        }
        entrants |= {
            name: partial(our_calls, each.engine.network(count), x, repeats)
            for name, each in (("ours, fp32", exact), ("ours", half))
        }
        interleaved(entrants, 0)  # compiles and captures
        times = interleaved(entrants)
        whole = timed(partial(half.sample, 8 * count, batch_size=count, steps=repeats))
        pictures = [finish(each.denoise(count, seed=0)) for each in (half, exact)]
        rows.append(
            {"images": count}
            | {name: f"{each / repeats * 1e3:.2f}" for name, each in times.items()}
            | {f"vs {name}": f"{times[name] / times['ours']:.2f}x" for name in peers}
            | {
                "outside the network": f"{1 - 8 * times['ours'] / whole:.0%}",
                "dB from fp32": f"{psnr(*pictures).mean():.1f}",
            }
        )
    print(half.engine.describe(large))
    publish("sampling", rows, write=False)


def training(device, steps, compiled):
    """Steps a second of the default network on 32 px noise, after as many to warm up."""
    pictures = np.random.default_rng(0).integers(0, 256, (4096, 32, 32, 3), np.uint8)
    rows = []
    for precision, compiling in [("fp32", False), ("auto", False), *[("auto", True)] * compiled]:
        machine, times = Machine(device=device, precision=precision, compile=compiling), []
        with tempfile.TemporaryDirectory() as run:

            def report(_, text, times=times):
                if text.startswith("step"):
                    times.append(time.perf_counter())

            config = train(pictures, run, Budget(steps=2 * steps), machine=machine, report=report)
        rows.append(
            {
                "precision": precision,
                "compiled": compiling,
                "widths": config.architecture.widths,
                "batch": config.recipe.batch_size,
                "steps a second": f"{1 / np.median(np.diff(times[steps:])):.1f}",
            }
        )
    publish("training", rows, write=False)


def checks():
    tests = sorted(DOCS.parent.glob("tests/*/test_gpu*.py"))
    words = sys.executable, "-m", "pytest", "-q", "-n0", "-rfs", "--tb=short", *tests
    return subprocess.run(words, check=False).returncode


def main(device: str = "cuda", large: int = 64, repeats: int = 20, compiled: bool = True):
    """`--device cpu --large 2 --repeats 2 --no-compiled` tries the script anywhere."""
    print("## Machine", *examine(), f"PyTorch: {torch.__version__}", sep="\n")
    parts = {
        "Checks": checks,
        "Sampling, in ms a call": partial(sampling, device, large, repeats, compiled),
        "Training": partial(training, device, 2 * repeats, compiled),
    }
    failed = False
    for title, part in parts.items():
        print(f"\n## {title}", flush=True)
        try:
            failed |= bool(part())
        except Exception as error:  # the other parts are still worth reporting
            failed = True
            print(f"failed: {type(error).__name__}: {error}")
    sys.exit(failed)


if __name__ == "__main__":
    typer.run(main)
