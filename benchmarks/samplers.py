"""How close each sampler comes to the converged pictures, and how soon, beside diffusers."""

from functools import partial

import diffusers
import torch
import typer

from benchmarks.harness import CIFAR, cifar_file, interleaved, publish
from benchmarks.networks import Peer
from benchmarks.peers import FAITHFUL_DB, plain_export, runtimes
from ddpm_core.diffusion.noise import start_noise
from ddpm_core.images.pixels import psnr
from ddpm_core.network import Condition, Inputs, denoising_inputs
from ddpm_core.sampling.denoisers import guided
from ddpm_core.sampling.execution import first_state
from ddpm_core.sampling.loop import finish
from ddpm_inference import Pipeline

CALLS, OUR_CALLS, PEER_CALLS = (5, 10, 20), 5, 10
SCHEDULERS = {
    "DDIM, trailing": (
        diffusers.DDIMScheduler,
        {"timestep_spacing": "trailing", "clip_sample": False},
    ),
    "DPM-Solver++ 2M": (diffusers.DPMSolverMultistepScheduler, {}),
    "UniPC": (diffusers.UniPCMultistepScheduler, {}),
    "UniPC, order 3, Karras": (
        diffusers.UniPCMultistepScheduler,
        {"solver_order": 3, "use_karras_sigmas": True},
    ),
}


@torch.inference_mode()
def peer_sample(name, predict, x, steps, prediction="epsilon"):
    kind, config = SCHEDULERS[name]
    scheduler = kind(prediction_type={"v": "v_prediction"}.get(prediction, prediction), **config)
    scheduler.set_timesteps(steps)
    x = torch.tensor(x)
    for t in scheduler.timesteps:
        x = scheduler.step(predict(x, t.float().repeat(len(x))), t, x).prev_sample
    return x.numpy()


def from_tensors(network, **condition):
    return lambda x, t: torch.tensor(network(Inputs(x=x.numpy(), t=t.numpy(), **condition)))


def closeness(title, pipeline, count):
    """All samplers call the same network, on noises that no table was fitted to."""
    spec, network, rows = pipeline.spec, pipeline.engine.network(count), range(count)

    def ours(sampler, steps):
        return finish(pipeline.denoise(count, seed=0, clip=False, sampler=sampler, steps=steps))

    plan, converged = pipeline.plan(count, seed=0), ours("multistep", 150)
    steered = guided(network, spec.guidance or 1, spec.no_class)

    predict = from_tensors(steered, **spec.condition(plan.labels(rows)))
    samplers = {
        f"diffusers {name}": partial(
            peer_sample, name, predict, first_state(plan, rows), prediction=spec.prediction
        )
        for name in SCHEDULERS
    } | {"ours, multistep": partial(ours, "multistep"), "ours, default": partial(ours, None)}
    for name, sample in samplers.items():
        scores = {
            f"{steps} calls": f"{psnr(sample(steps), converged).mean():.1f}" for steps in CALLS
        }
        yield {"model": title, "sampler": name} | scores


def time_to_fidelity(pipeline, table):
    """diffusers' best scheduler on the fastest runtime whose pictures stay faithful."""
    shape, peer = pipeline.spec.state_shape, Peer(CIFAR).eval()
    graph, fitted = plain_export("CIFAR-10", peer, shape), table[-1]
    for count in (8, 1):
        noise = start_noise(range(count), shape)
        networks = runtimes(graph, peer, denoising_inputs(noise, 1, Condition()))
        best = max(table[:-2], key=lambda row: float(row[f"{PEER_CALLS} calls"]))
        name = best["sampler"].removeprefix("diffusers ")
        entrants = {
            key: partial(peer_sample, name, from_tensors(network), noise, PEER_CALLS)
            for key, network in networks.items()
        }
        exact = entrants["ONNX Runtime", "fp32"]()
        faithful = {key: psnr(sample(), exact).mean() for key, sample in entrants.items()}
        entrants = {key: each for key, each in entrants.items() if faithful[key] >= FAITHFUL_DB}
        ours = partial(pipeline.sample, count, steps=OUR_CALLS, clip=False)
        times = interleaved(entrants | {"ours": ours})
        fastest = min(entrants, key=times.get)
        eager = min(times[key] for key in entrants if key[0] == "diffusers")
        yield {
            "pictures": count,
            "the best rival": f"{name}, {PEER_CALLS} calls, {best[f'{PEER_CALLS} calls']} dB",
            "its runtime": f"{', '.join(fastest)}, {min(faithful[fastest], 99):.0f} dB from exact",
            "seconds": f"{times[fastest]:.2f}",
            "ours": f"{OUR_CALLS} calls, {fitted[f'{OUR_CALLS} calls']} dB",
            "our seconds": f"{times['ours']:.2f}",
            "gain": f"{times[fastest] / times['ours']:.1f}x",
            "over diffusers alone": f"{eager / times['ours']:.1f}x",
        }


def main(count: int = 24, write: bool = False):
    """PSNR in dB against 150 steps of the multistep solver, with no clipping."""
    cifar = Pipeline.load(cifar_file(), "cpu")
    table = list(closeness("CIFAR-10", cifar, count))
    publish(
        "samplers", [*table, *closeness("bundled", Pipeline.load(device="cpu"), 4 * count)], write
    )
    publish("fidelity", list(time_to_fidelity(cifar, table)), write)


if __name__ == "__main__":
    typer.run(main)
