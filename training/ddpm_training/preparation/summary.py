"""The line in which training says what it found and what it chose."""

from ddpm_core.codecs.labels import Labels
from ddpm_core.codecs.latents import Latents
from ddpm_core.codecs.sprites import Sprites
from ddpm_core.codecs.standardised import Standardised
from ddpm_core.images.pixels import MODES
from ddpm_core.spec import Spec
from ddpm_training.data.dataset import Pictures
from ddpm_training.data.sources.source import Source
from ddpm_training.runs.checkpoint import Config


def describe(source: Source, pictures: Pictures, config: Config) -> str:
    spec, recipe, count = config.spec, config.recipe, len(pictures.labels)
    _, height, width = spec.picture_shape
    names = ", ".join(spec.classes[:10]) + ", …" * (len(spec.classes) > 10)
    numbers = {"held out": count - len(pictures.training), "unreadable": len(source) - count}
    counted = "".join(f", {number:,} {what}" for what, number in numbers.items() if number)
    passed_over = f"passed over {', '.join(source.notes)}; " * bool(source.notes)
    return (
        f"found {count:,} {'pairs' if spec.given else 'pictures'}{counted}; {passed_over}"
        f"{f'{len(spec.classes)} classes ({names})' if names else 'no classes'}; "
        f"learning them {'in crops of' if spec.given else 'at'} {height}x{width} {_kind(spec)}, "
        f"{'wrapping round at the edges, ' * config.architecture.periodic}"
        f"{'with' if recipe.flips else 'without'} flips"
        + f" and {recipe.augmentations} augmentations of each"
        * bool(recipe.augmentations)
    )


def _kind(spec: Spec) -> str:
    channels = spec.picture_shape[0]
    mode = MODES.get(channels, "").replace("L", "grey")
    match spec.codec:
        case Latents():
            return f"{mode}, as {spec.height}x{spec.width}x{spec.channels} latents"
        case Standardised(dtype=dtype):
            return f"with {channels} channel{'s' * (channels > 1)} of {dtype}"
        case Labels(values=values):
            return f"as maps of {len(values)} labels"
        case Sprites(hard_alpha=hard, palette=palette, colours=colours):
            kept = {
                "hard alpha": hard,
                f"a palette of {len(palette)}": palette,
                f"{colours} colours in a picture": colours,
            }
            return (
                f"{mode}, keeping to {' and '.join(what for what, found in kept.items() if found)}"
            )
    return mode
