"""What a diffusers user runs: MODEL COUNT STEPS FOLDER."""

import sys

from diffusers import DDIMPipeline

if __name__ == "__main__":
    model, count, steps, folder = sys.argv[1:]
    images = DDIMPipeline.from_pretrained(model)(int(count), num_inference_steps=int(steps)).images
    for index, image in enumerate(images):
        image.save(f"{folder}/{index}.png")
