"""A network call and a whole command on the CPU, beside the runtimes that a user could choose."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typer

from benchmarks.harness import DOCS, command, interleaved, publish
from benchmarks.networks import BUNDLED, NAMES, Peer, diffusers_folder, model_file
from benchmarks.peers import plain_export, runtimes
from ddpm_common.cores import usable_cores
from ddpm_core.diffusion.noise import start_noise
from ddpm_inference.backends.cpu.engine import CpuEngine
from ddpm_inference.backends.runtime import Session
from ddpm_inference.model.file import read_model
from ddpm_inference.model.layers import flops
from ddpm_inference.model.probe import TOLERANCE, relative_error
from ddpm_inference.model.signature import DENOISER

PEERS = ("diffusers", "torch.compile", "ONNX Runtime", "OpenVINO")


def calls(name, counts, most_gflop, compiled):
    model, peer = read_model(model_file(name)), None
    stored = model.networks[BUNDLED[name][1] if name in BUNDLED else DENOISER]
    engine, plain = CpuEngine(stored), stored.portable_graph()
    if name not in BUNDLED:  # diffusers cannot load those
        peer = Peer(diffusers_folder(name)).eval()
        plain = plain_export(name, peer, model.spec.state_shape)
    for count in counts:
        if count * flops(stored.layers) > most_gflop * 1e9:
            continue
        batch = stored.signature.example(0, 1).rows(np.zeros(count, int))
        batch["x"] = start_noise(range(count), stored.signature.x_shape)
        torch.compiler.reset()
        entrants = runtimes(plain, peer, batch, compiled and count == 8) | {
            ("portable", "fp32"): Session(stored.portable_graph(), usable_cores()),
            ("ours", "fp32"): engine.network(count),
        }
        exact = entrants["ONNX Runtime", "fp32"](batch)
        errors = {key: relative_error(network(batch), exact) for key, network in entrants.items()}
        assert all(each < TOLERANCE for key, each in errors.items() if "fp32" in key[1]), errors
        times = interleaved({key: partial(network, batch) for key, network in entrants.items()}, 9)
        ranked = sorted(times, key=times.get)
        best = {runtime: times[runtime, setting] for runtime, setting in reversed(ranked)}
        fastest = next(key for key in ranked if key[0] in PEERS)
        row = {"network": name, "images": count}
        for key in (*PEERS, "portable", "ours"):
            row[key] = f"{best[key] / count * 1e3:.4g}" if key in best else ""
        row["vs diffusers"] = f"{best['diffusers'] / best['ours']:.2f}x" if peer else ""
        row["vs fastest"] = f"{times[fastest] / best['ours']:.2f}x"
        row["the fastest, and its error"] = f"{', '.join(fastest)}: {errors[fastest]:.0e}"
        print(row, flush=True)
        del entrants  # before the next count's are made
        yield row


def commands(name):
    jobs = [(1, 20), (8, 20), (64, 4)] if name in (*BUNDLED, "CIFAR-10") else [(4, 2)]
    for count, steps in jobs:
        with tempfile.TemporaryDirectory() as out:
            options = (
                "-n",
                count,
                "--sampler",
                "ddim",
                "--steps",
                steps,
                "--device",
                "cpu",
                "-o",
                out,
            )
            lines = {"ours": ("ddpm-infer", model_file(name), *options)}
            if name not in BUNDLED:
                script = Path(__file__).with_name("diffusers_script.py")
                lines["diffusers"] = (
                    sys.executable,
                    script,
                    diffusers_folder(name),
                    count,
                    steps,
                    out,
                )
            row = {"network": name, "images": count, "steps": steps}
            for key, words in lines.items():
                seconds, megabytes = command(*words)
                row |= {f"{key}, s": f"{seconds:.2f}", f"{key}, MB": f"{megabytes:.0f}"}
            yield row


def plot(rows):
    from matplotlib.figure import Figure

    rows = [row for row in rows if row["images"] == 8]
    figure = Figure((8, 4.2), layout="constrained")
    axes = figure.subplots()
    for place, key in enumerate(PEERS):
        ratios = [float(row[key] or "nan") / float(row["ours"]) for row in rows]
        axes.barh(np.arange(len(rows)) + 0.2 * place - 0.3, ratios, 0.19, label=key)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(rows)), [row["network"] for row in rows])
    axes.invert_yaxis()
    axes.set_xlabel("time for a call on 8 images, as a multiple of ddpm-onnx's")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(DOCS / "cpu.png", dpi=100)


def main(only: str = "", most_gflop: float = 1100, compile: bool = True, write: bool = False):
    """Time each network whose name holds --only, leaving out calls of more than --most-gflop.

    torch.compile takes a minute for each shape, so it is timed at 8 images only.
    """
    torch.set_num_threads(usable_cores())
    names = [name for name in NAMES if only in name]
    rows = [row for name in names for row in calls(name, (1, 8, 64), most_gflop, compile)]
    publish("calls", rows, write)
    if write:
        plot(rows)
    whole = [name for name in names if "decoder" not in name]
    publish("commands", [row for name in whole for row in commands(name)], write)


if __name__ == "__main__":
    typer.run(main)
