"""Everything else that a user waits for, as whole commands."""

import tempfile
from contextlib import chdir
from pathlib import Path

import typer
from PIL import Image

from benchmarks.harness import CIFAR, FASHION, command, publish

COMMANDS = {
    "the bundled model's first picture": "ddpm-infer -o one",
    "a variation": "ddpm-infer --image one/0000000.png -o edits",
    "inpainting": "ddpm-infer --image one/0000000.png --mask one/0000000.png -o edits",
    "inversion": "ddpm-infer --image one/0000000.png --invert -o noise.npy",
    "1,000 steps with an animation": "ddpm-infer --sampler ddpm --animation a.gif -o edits",
    "16 flowers with a GIF": "ddpm-infer flowers -n 16 --animation b.gif -o edits",
    "5,000 PNGs, 1 step, no guidance": "ddpm-infer -n 5000 --steps 1 --guidance 1 -o few",
    "50,000 PNGs, the same": "ddpm-infer -n 50000 --steps 1 --guidance 1 -o many/a",
    "reading 100,000 PNGs, then 1 training step": "ddpm-train many -o run --steps 1",
    "the same command again, for 1 more step": "ddpm-train many -o run --steps 2",
    "reading 200 12-megapixel JPEGs, then 1 step": "ddpm-train photos -o b --no-latent --steps 1",
    "exporting that run, with fitting": "ddpm-export b -o b.onnx",
    "exporting CIFAR-10, without": f"ddpm-export {CIFAR} --no-fit",
    "a standalone file of flowers": "ddpm-export flowers --standalone -o standalone.onnx",
    "scoring the bundled model": f"ddpm-eval {FASHION}",
    "2,000 flowers": "ddpm-infer flowers -n 2000 -o drawn",
    "scoring flowers against those": "ddpm-eval flowers drawn",
}


def main(write: bool = False):
    rows = []
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        Path("photos").mkdir()
        Image.effect_noise((400, 300), 60).resize((4000, 3000)).convert("RGB").save("photo.jpg")
        for index in range(200):
            Path(f"photos/{index}.jpg").hardlink_to("photo.jpg")
        Path("many").mkdir()
        for name, words in COMMANDS.items():
            if "100,000" in name:
                for path in list(Path("many/a").iterdir()):
                    path.with_stem(f"{path.stem}b").hardlink_to(path)
            seconds, megabytes = command(*words.split())
            rows.append({"job": name, "seconds": f"{seconds:.2f}", "peak MB": f"{megabytes:.0f}"})
    publish("chores", rows, write)


if __name__ == "__main__":
    typer.run(main)
