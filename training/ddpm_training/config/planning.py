"""Choosing a schedule, a spec and a recipe for the data."""

from dataclasses import replace

from ddpm_core.arrays import Shape
from ddpm_core.codecs.codec import Codec
from ddpm_core.codecs.given import Given
from ddpm_core.codecs.latents import Latents
from ddpm_core.codecs.standardised import Standardised
from ddpm_core.diffusion.schedule import Schedule
from ddpm_core.errors import require
from ddpm_core.spec import Spec
from ddpm_training.data.dataset import Pictures
from ddpm_training.data.survey import Survey
from ddpm_training.options import Options
from ddpm_training.recipe import DEFAULT, PAPER, Recipe

_PIXEL_GUIDANCE, _LATENT_GUIDANCE = (1.25, None), (3.0, (0.3, 15.0))
"""The default strength, and the noise levels at which it acts."""
_AUTOGUIDANCE = 2.0, None
_SMALLEST_LATENT_SIDE, _NARROWEST_FOR_LATENTS = 96, 64
_LATENT_RATE = 0.022
_ENOUGH_EXAMPLES, _MOST_AUGMENTATIONS = 6000, 62
"""A smaller set is made up to this number with augmentations."""
_WORK_FOR_ALL_EXAMPLES = 1e14
"""About ten minutes of two cores. A shorter run would not come to use so many."""


def choose_schedule(options: Options) -> Schedule:
    """With only T given, β is scaled to reach the same noise (Nichol and Dhariwal 2021)."""
    schedule = paper = Schedule()
    timesteps = paper.timesteps if options.timesteps is None else options.timesteps
    if options.schedule == "cosine":
        schedule = Schedule(options.schedule, timesteps)
    else:
        scaled = (
            min(beta * paper.timesteps / timesteps, 0.999)
            for beta in (paper.beta_first, paper.beta_last)
        )
        schedule = Schedule(options.schedule or "linear", timesteps, *(options.beta or scaled))
    signal = float(schedule.signal_scale(timesteps))
    require(
        signal <= 0.1,
        f"this schedule leaves {signal:.0%} of the signal at t = T, so sampling could not start "
        "from pure noise; raise the last --beta or --timesteps until at most 10% is left",
    )
    return schedule


def choose_spec(
    pictures: Pictures,
    shape: Shape,
    codec: Codec,
    given: Given | None,
    options: Options,
    base: Spec | None,
) -> Spec:
    """For pictures of `shape`. `base` is the spec of the model to fine-tune, if there is one."""
    channels, height, width = codec.state_shape(shape)
    prediction = options.prediction or ("epsilon" if options.preset == "paper" else "v")
    usual = options.preset != "paper" and not given
    wanted = usual if options.classes is None else options.classes
    classes = wanted and sum(map(bool, pictures.class_counts)) > 1
    # A fine-tuning is too short to teach a rough answer to a network that has none.
    autoguided = base.autoguided if base else usual and isinstance(codec, Latents)
    by_class = _LATENT_GUIDANCE if isinstance(codec, Latents) else _PIXEL_GUIDANCE
    guidance, levels = _AUTOGUIDANCE if autoguided else by_class if classes else (None, None)
    spec = replace(
        base or Spec(1, 1, 1, choose_schedule(options), prediction),
        channels=channels,
        height=height,
        width=width,
        codec=codec,
        classes=pictures.classes if classes else (),
        class_counts=pictures.class_counts if classes else (),
        guidance=guidance,
        guided_levels=levels,
        autoguided=autoguided,
        given=given,
    )
    return replace(spec, clip=spec.clippings[0])


def wants_latents(found: Survey, options: Options) -> bool:
    """Unasked: for large photographs, unless the options describe a network for pixels."""
    if options.latent is not None or options.autoencoder:
        return options.latent is not False
    for_pixels = options.patch or (options.widths and options.widths[0] < _NARROWEST_FOR_LATENTS)
    large = min(*found.size, *(options.size or ())) >= _SMALLEST_LATENT_SIDE
    plain = options.preset != "paper" and not options.alpha and not options.value_range
    return found.photographic and large and plain and not for_pixels


def choose_recipe(spec: Spec, pictures: int, options: Options, work: float, on_gpu: bool) -> Recipe:
    recipe = PAPER
    if options.preset != "paper":
        # Each place of a pair is an example of its own, so more steps gain more than more crops.
        fewer = 4 if spec.given else 2 if spec.height * spec.width > 64**2 else 1
        batch_size = (128 if on_gpu else DEFAULT.batch_size) // fewer
        enough = int(_ENOUGH_EXAMPLES * min(1, work / _WORK_FOR_ALL_EXAMPLES))
        augmentations = min(max(enough // pictures - 2, 0), _MOST_AUGMENTATIONS)
        # Crops vary pairs enough, and zooming or recolouring measurements would falsify them.
        if spec.given or isinstance(spec.codec, Standardised):
            augmentations = 0
        recipe = replace(DEFAULT, batch_size=batch_size, augmentations=augmentations)
        if isinstance(spec.codec, Latents):
            recipe = replace(recipe, learning_rate=_LATENT_RATE)
        if options.start_from:
            recipe = replace(
                recipe, optimiser="adam", learning_rate=2e-4, batch_size=batch_size // 4
            )
    if options.optimiser not in (None, recipe.optimiser):
        rate = DEFAULT.learning_rate if options.optimiser == "muon" else 2e-3
        recipe = replace(recipe, learning_rate=rate)
    return recipe.overridden_by(options)
