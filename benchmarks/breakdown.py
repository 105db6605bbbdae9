"""Where the tuned graph's time goes on one core, and the floor that its arithmetic sets."""

import json
import math
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import typer

from benchmarks.cpu import model_file
from benchmarks.harness import publish
from ddpm_core.noise import start_noise
from ddpm_inference.graph.cpu import Cpu
from ddpm_inference.graph.layers import flops
from ddpm_inference.model_file import read_model
from ddpm_inference.runtime import CPU, feeds, ort

RUNS = 4
KINDS = ("products", "tile transforms and means", "copies", "elementwise")


def events(model, batch):
    """ONNX Runtime's record of each node in the last of several calls."""
    graph = Cpu(model.spec, model.layers, batch, 1)
    content = graph.node.finish(graph.write(), apart=False)[0].SerializeToString()
    with tempfile.TemporaryDirectory() as scratch:
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.enable_profiling = 1, True
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.profile_file_prefix = f"{scratch}/profile"
        session = ort.InferenceSession(content, options, [CPU])
        for _ in range(RUNS):
            session.run(
                None,
                feeds(
                    start_noise(range(batch), model.spec.shape), np.ones(batch, np.float32), None
                ),
            )
        found = [
            each
            for each in json.loads(Path(session.end_profiling()).read_text())
            if each["cat"] == "Node"
        ]
    return found[-len(found) // RUNS :]


def breakdown(name, batch):
    model, times, work, peak = read_model(model_file(name)), Counter(), 0, 0
    for event in events(model, batch):
        op, kind = event["args"]["op_name"], KINDS[3]
        if op in ("Gather", "Concat", "Transpose", "Reshape"):
            kind = KINDS[2]
        elif "MatMul" in op:
            first, result = (
                next(iter(event["args"][f"{end}_type_shape"][0].values()))
                for end in ("input", "output")
            )
            kind = KINDS[len(first) < 3]
            if kind == KINDS[0]:
                work += (amount := 2 * first[-1] * math.prod(result))
                peak = max(peak, amount / (event["dur"] + 1) / 1e3)
        times[kind] += event["dur"] / 1e3 / batch
    return (
        {
            "network": name,
            "direct, GFLOP": f"{flops(model.layers) / 1e9:.1f}",
            "ours": f"{work / batch / 1e9:.1f}",
        }
        | {"peak GFLOP/s": f"{peak:.0f}", "floor, ms": f"{work / batch / peak / 1e6:.1f}"}
        | {kind: f"{times[kind]:.1f}" for kind in KINDS}
    )


def main(write: bool = False):
    """Milliseconds for one picture."""
    publish(
        "breakdown",
        [breakdown("CIFAR-10", 2), breakdown("64 px", 1), breakdown("256 px", 1)],
        write,
    )


if __name__ == "__main__":
    typer.run(main)
