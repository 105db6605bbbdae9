"""The same jobs through the command, Python, the demo and standalone files, small and large."""

import base64
import os
import subprocess
import tempfile
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import numpy as np
import typer
from gradio_client import Client
from PIL import Image

from benchmarks.harness import command, publish, timed
from ddpm_core.diffusion.noise import start_noise
from ddpm_inference import Pipeline
from ddpm_inference.backends.runtime import CPU, ort

TRAINED = {
    "upscaler": "photos --task upscale4",
    "arrays": "fields.npy",
    "sprites": "sprites --alpha",
}
"""Each takes one step of training, since the time to sample does not depend on the weights."""
OPTIONS = {"n": "-n", "image": "--image", "mask": "--mask", "given": "--given"}
JOBS = {
    "1 flower": ("flowers", {"n": 1}),
    "4 flowers": ("flowers", {"n": 4}),
    "100 flowers": ("flowers", {"n": 100}),
    "4 variations of a 128 px photo": ("flowers", {"n": 4, "image": "128.jpg"}),
    "the same of 12 megapixels": ("flowers", {"n": 4, "image": "4000.jpg"}),
    "4 fills of a 128 px photo": ("flowers", {"n": 4, "image": "128.jpg", "mask": "128.png"}),
    "4 fills of 12 megapixels": ("flowers", {"n": 4, "image": "4000.jpg", "mask": "4000.png"}),
    "upscaling to 128 px": ("upscaler", {"given": "32.jpg"}),
    "upscaling to 512 px": ("upscaler", {"given": "128.jpg"}),
    "upscaling to 1,600 px": ("upscaler", {"given": "400.jpg"}),
    "1 array of 48×48×5": ("arrays", {"n": 1}),
    "100 such arrays": ("arrays", {"n": 100}),
    "1 sprite of 24 px": ("sprites", {"n": 1}),
    "16 such sprites": ("sprites", {"n": 16}),
}


def make_inputs():
    random, (photo,) = np.random.default_rng(0), Pipeline.load("flowers", "cpu").sample(seed=0)
    for side in (32, 128, 400, 4000):
        size = side, side * 3 // 4
        photo.resize(size).save(f"{side}.jpg")
        Image.linear_gradient("L").resize(size).point(lambda v: 255 * (v > 127)).save(f"{side}.png")
    np.save("fields.npy", random.normal(size=(40, 48, 48, 5)))
    palette = np.uint8([(0, 0, 0, 0), (200, 40, 0, 255), (20, 90, 200, 255), (250, 250, 9, 255)])
    for folder in ("photos", "sprites"):
        Path(folder).mkdir()
    for index in range(40):
        photo.rotate(9 * index).save(f"photos/{index}.png")
        Image.fromarray(random.choice(palette, (24, 24))).save(f"sprites/{index}.png")
    for name, data in TRAINED.items():
        command("ddpm-train", *data.split(), "-o", f"{name}-run", "--steps", 1)
        command("ddpm-export", f"{name}-run", "-o", f"{name}.onnx", "--no-fit")


def demo_request(request):
    """The endpoint and its arguments, or None for more than the demo allows."""
    files = {name: each for name, each in request.items() if name != "n"}
    if request.get("n", 1) > 16 or files.get("given") == "400.jpg":
        return None
    sent = {
        "mask" if name == "mask" else "picture": "data:image/*;base64,"
        + base64.b64encode(Path(each).read_bytes()).decode()
        for name, each in files.items()
    }
    if "image" in files:
        return sent | {"api_name": "/edit", "mode": "fill" if "mask" in files else "vary"}
    return (
        sent | {"api_name": "/answer"}
        if files
        else {"api_name": "/generate", "count": request["n"]}
    )


def standalone_call(model, spec, count):
    """As a program would make it that has only ONNX Runtime."""
    command("ddpm-export", model, "--standalone", "-o", "standalone.onnx", "--overwrite")
    session = ort.InferenceSession("standalone.onnx", providers=[CPU])
    inputs = {"noise": start_noise(range(count), spec.state_shape)}
    return partial(session.run, None, inputs | spec.condition(np.zeros(count, int)))


def best_of_two(function):
    return f"{min(timed(function) for _ in range(2)):.2f}"


def rows(client):
    load = cache(Pipeline.load)
    for number, (job, (name, request)) in enumerate(JOBS.items()):
        model = f"{name}.onnx" if name in TRAINED else name
        words = [word for key, each in request.items() for word in (OPTIONS[key], each)]
        seconds, megabytes = command("ddpm-infer", model, *words, "-o", f"out{number}")
        row = {"job": job, "command": f"{seconds:.2f}", "its peak MB": f"{megabytes:.0f}"}
        row["Python"] = best_of_two(partial(load(model).arrays, **request))
        if asked := demo_request(request):
            row["demo"] = best_of_two(partial(client.predict, model=name, **asked))
        if list(request) == ["n"]:
            row["standalone"] = best_of_two(standalone_call(model, load(model).spec, request["n"]))
        yield row


def main(port: int = 7899, write: bool = False):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make_inputs()
        words = ["ddpm-demo", *(f"{name}.onnx" for name in TRAINED), "--port", str(port)]
        environment = os.environ | {"PYTHONUNBUFFERED": "1"}
        with subprocess.Popen(words, env=environment, stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                client = Client(f"http://127.0.0.1:{port}", verbose=False, analytics_enabled=False)
                found = list(rows(client))
            finally:
                server.kill()
    publish("interfaces", found, write)


if __name__ == "__main__":
    typer.run(main)
