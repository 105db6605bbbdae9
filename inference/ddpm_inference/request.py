"""From the pictures and noise that a user names to a plan."""

from dataclasses import replace
from typing import Annotated, Any, cast

from ddpm_core.codecs.codec import Codec
from ddpm_core.errors import require
from ddpm_core.images.masks import read_mask
from ddpm_core.images.opening import Picture
from ddpm_core.options import Option
from ddpm_core.sampling.plan import Edit, Plan
from ddpm_core.sampling.resolution import resolve
from ddpm_core.sampling.settings import Settings
from ddpm_inference.model.model import Model
from ddpm_inference.noise_file import Noise, read_noise


def _as_typed(path: str) -> str:
    return path


class Request(Settings, total=False):
    noise: Annotated[Noise | None, Option("x_T, as an (N, C, H, W) .npy file.", parse=_as_typed)]
    image: Annotated[
        Picture | None, Option("A picture to vary, fill in, invert or noise.", parse=_as_typed)
    ]
    mask: Annotated[Picture | None, Option("Marks what to repaint in the image.", parse=_as_typed)]
    given: Annotated[
        Picture | None, Option("The picture, or a folder of them, to answer.", parse=_as_typed)
    ]


def read_edit(model: Model, codec: Codec, image: Picture) -> Edit:
    picture = codec.read(image, model.spec.picture_shape)[None]
    return Edit(picture, codec.encode(picture))


def plan_request(model: Model, codec: Codec, count: int | None, request: Request) -> Plan:
    settings: dict[str, Any] = dict(request)
    noise, image, mask, given = (
        settings.pop(name, None) for name in ("noise", "image", "mask", "given")
    )
    if given is not None:
        given = model.spec.require_given().read(given)
    require(mask is None or image is not None, "a mask needs an image")
    edit = None if image is None else read_edit(model, codec, image)
    if edit and mask is not None:
        edit = replace(edit, repaint=read_mask(mask, image, model.spec.picture_shape))
    start = None if noise is None else read_noise(noise, model.spec.state_shape_for(given))
    return resolve(
        model.spec,
        cast(Settings, settings),
        count,
        fitted=model.fitted,
        noise=start,
        edit=edit,
        given=given,
    )
