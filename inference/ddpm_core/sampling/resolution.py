"""From a request to its plan: checking it against a model, and filling in the defaults."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ddpm_core import limits
from ddpm_core.arrays import Array
from ddpm_core.errors import check_whole, require
from ddpm_core.options import checked
from ddpm_core.sampling.choice import choose_table
from ddpm_core.sampling.fitted import Fitted
from ddpm_core.sampling.plan import Edit, Plan
from ddpm_core.sampling.settings import STRENGTH, Settings
from ddpm_core.spec import Spec


def random_seed() -> int:
    """Short enough to type."""
    return secrets.randbelow(10**9)


def resolve(
    spec: Spec,
    settings: Settings,
    count: int | None = None,
    *,
    fitted: Sequence[Fitted] = (),
    noise: Array | None = None,
    edit: Edit | None = None,
    given: Array | None = None,
) -> Plan:
    """With no count, there is one picture for each row of noise, or else for each class named."""
    require(
        given is not None or not spec.given, "this model answers a picture; name one with --given"
    )
    require(not (spec.given and edit), "a model that answers a given picture cannot edit one")
    asked = checked(Settings, settings)
    classes = _labels(spec, asked.pop("class_", ()))
    count = _count(count, len(classes), noise)
    varying = edit is not None and edit.repaint is None
    require(varying or "strength" not in asked, "strength needs an image and no mask")
    require(
        asked.get("clip", spec.clip) in spec.clippings,
        "this model's states have no range to clip to; leave out --clip",
    )
    if edit:
        spec.require_denoiser("edit pictures")
    if "start" in asked:
        spec.require_denoiser("start at a chosen t")
        require(noise is not None and not edit, "start needs x_t as the noise, and no image")
    # A class drawn by chance could contradict the picture, or the noise that came from one.
    unsaid = not classes and (noise is not None or edit)
    require(
        not (unsaid and spec.needs_class),
        "this model needs a class when an image or noise is given",
    )

    defaults = {"seed": random_seed(), "clip": spec.clip, "strength": STRENGTH if varying else None}
    if spec.guidance is None:
        require("guidance" not in asked, f"this model takes no guidance: {_why_unguided(spec)}")
    elif unsaid and not spec.autoguided:
        require("guidance" not in asked, "guidance needs a class when an image or noise is given")
    else:
        defaults["guidance"] = spec.with_guidance(asked.get("guidance")).guidance
    # Taking each step several times compounds autoguidance, until only patterns are left.
    if spec.autoguided and ((edit and not varying) or asked.get("sampler") == "repaint"):
        defaults["guidance"] = 1
    if unsaid and spec.classes and spec.guidance is not None:
        classes = (spec.no_class,)
    chosen = cast(Settings, checked(Settings, defaults) | asked)

    holding = {
        len(each.table): each
        for each in fitted
        if (each.guidance, each.clip) == (chosen.get("guidance"), chosen["clip"])
        and not (edit or "start" in chosen)
    }
    table = choose_table(spec, chosen, holding, inpainting=edit is not None and not varying)
    if edit and chosen.get("strength") == 0:
        edit = replace(edit, repaint=np.zeros(spec.picture_shape[1:], bool))
    chosen |= cast(Settings, {"sampler": table.name, "steps": len(table)})
    return Plan(spec, count, table, chosen, classes, noise=noise, edit=edit, given=given)


def _why_unguided(spec: Spec) -> str:
    if spec.needs_class:
        return 'it has no answer for "no class"'
    return "it is distilled, with guidance folded in" if spec.classes else "it has no classes"


def _labels(spec: Spec, named: Any) -> tuple[int, ...]:
    several = isinstance(named, list | tuple | range | np.ndarray)
    labels = tuple(map(spec.label, named if several else [named]))
    for label in labels:
        require(
            spec.class_counts[label],
            f'the model saw no picture of "{spec.classes[label]}" in training, so cannot draw it',
        )
    return labels


def _count(count: int | None, classes: int, noise: Array | None) -> int:
    if noise is not None:
        require(count in (None, len(noise)), f"the noise is for {len(noise)} pictures, not {count}")
        count = len(noise)
    count = max(classes, 1) if count is None else count
    check_whole("the number of pictures", count, 1, limits.COUNT)
    require(count >= classes, f"{classes} classes need at least {classes} pictures, not {count}")
    return int(count)
