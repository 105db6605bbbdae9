"""Preparing pictures or arrays: their size, their codec, and perhaps their latents."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from ddpm_core.arrays import Shape
from ddpm_core.codecs.codec import Codec
from ddpm_core.codecs.latents import Latents
from ddpm_core.codecs.standardised import Standardised
from ddpm_core.errors import require
from ddpm_core.progress import Report, log
from ddpm_core.spec import Spec
from ddpm_training.autoencoders.autoencoder import Autoencoder
from ddpm_training.autoencoders.sources import load_autoencoder
from ddpm_training.config import planning, sizing
from ddpm_training.data.augmentation import Versions
from ddpm_training.data.dataset import Pictures, read_pictures
from ddpm_training.data.examples import Examples, encoded_once, examples_of
from ddpm_training.data.palettes import sprites_for
from ddpm_training.data.periodicity import is_periodic
from ddpm_training.data.sources.source import Source
from ddpm_training.data.survey import survey
from ddpm_training.evaluation.copies import excess_copies
from ddpm_training.loop.session import TrainingSession
from ddpm_training.networks.adapter import ready_codec
from ddpm_training.options import Options
from ddpm_training.preparation.start import Prepared, checked_architecture
from ddpm_training.runs.checkpoint import stored_autoencoder
from ddpm_training.runs.trained import Trained, find_checkpoint

_ENCODED_FOR_SCALE, _SEEN_FOR_EDGES = 128, 32
_MOST_ENCODING = 1 / 4
"""Of a budget's work."""
_VALUES_FOR_SCALE = 2**24


@dataclass(frozen=True)
class _Space:
    """What is settled before the pictures are read."""

    shape: Shape
    """Of the pictures, unless they all turn out to be grey."""
    codec: Codec | None
    """None leaves it to the pictures."""
    autoencoder: Autoencoder | None = None


def prepare_pictures(
    source: Source, options: Options, session: TrainingSession, base: Trained | None, report: Report
) -> Prepared:
    saved, device = session.saved and session.saved.spec, session.hardware.device
    if saved:
        channels, height, width = saved.picture_shape
        channels = channels if options.start_from or source.codec else 3 + options.alpha
        autoencoder = stored_autoencoder(find_checkpoint(session.run))
        space = _Space((channels, height, width), saved.codec, autoencoder)
    else:
        space = (
            _inherited(base, source, options) if base else _chosen(source, options, session.work)
        )
        # What is too large even for grey pictures is refused before any is read.
        codec = space.codec or Codec()
        least = codec.state_shape(space.shape if space.codec else (1, *space.shape[1:]))
        checked_architecture(Spec(*least, codec=codec), options, session.work, base)
    share = (saved.held_out or 0) if saved else source.share_to_hold_out()
    pictures = read_pictures(
        source,
        space.shape,
        session.run,
        held_out_share=share,
        codec=space.codec,
        within=options.value_range,
        may_be_grey=not options.start_from and (not saved or saved.picture_shape[0] < 3),
        report=report,
    )
    spec = saved or replace(
        planning.choose_spec(
            pictures,
            pictures.shape,
            _fitted_codec(space, pictures, options, device),
            None,
            options,
            base.unet.spec if base else None,
        ),
        held_out=share,
    )
    ready = ready_codec(spec.codec, space.autoencoder, device)

    def examples(versions: Versions) -> Examples:
        found = examples_of(pictures, ready, versions)
        if not space.autoencoder:
            return found
        with FlopCounterMode(display=False) as counter:
            ready.encode(pictures.pixels[:1])
        cost = counter.get_total_flops() * len(pictures.training) * len(versions)
        if cost > _MOST_ENCODING * session.work:
            log.info("there is no time to encode all pictures first; each is encoded when drawn")
            return found
        key = [source.fingerprint, share, spec.codec.to_dict()]
        with session.hardware.autocast():
            return encoded_once(found, spec.state_shape, session.run, key, report)

    compared = replace(pictures, codec=ready) if source.codec else pictures
    some = pictures.training[:: -(-len(pictures.training) // _SEEN_FOR_EDGES)]
    periodic = bool(source.codec) and not saved and is_periodic(ready.encode(pictures.pixels[some]))
    copies = excess_copies(compared)
    return Prepared(spec, pictures, examples, ready, space.autoencoder, copies, periodic)


def _inherited(base: Trained, source: Source, options: Options) -> _Space:
    """That of the model to fine-tune."""
    spec = base.unet.spec
    channels, height, width = spec.picture_shape
    size = options.size or (height, width)
    if source.codec:
        fits = len(source.codec.means) == spec.channels == channels
        require(fits, f"the model in --from has {channels} channels, and the arrays have not")
        return _Space((channels, *size), source.codec)
    require(channels <= 4, f"the model in --from has {channels} channels, and pictures have not")
    require(not (base.autoencoder and options.alpha), "the autoencoder in --from has no alpha")
    codec = spec.codec if base.autoencoder else None
    return _Space((channels + (options.alpha and channels % 2), *size), codec, base.autoencoder)


def _chosen(source: Source, options: Options, work: float) -> _Space:
    found = survey(source)
    if source.codec:
        wanted = options.latent or options.autoencoder or options.alpha or options.value_range
        require(not wanted, "arrays of measurements take no --latent, --alpha or --range")
        return _Space((len(source.codec.means), *(options.size or found.size)), source.codec)
    if found.enlarged and not options.size:
        log.info(f"the pictures are enlargements of {found.size[0]}x{found.size[1]} ones")
    if found.clear > 0.1 and not options.alpha:
        log.warning(
            f"about {found.clear:.0%} of the pixels are transparent, and are learnt as white; "
            "--alpha learns transparency"
        )
    if not planning.wants_latents(found, options):
        size = options.size or sizing.choose_size(found.size, work)
        return _Space((3 + options.alpha, *size), None)
    autoencoder = load_autoencoder(options.autoencoder)
    latents = Latents(autoencoder.factor, (0.0,) * autoencoder.channels)
    size = options.size or sizing.choose_latent_size(found.size, latents, work)
    return _Space((3, *size), latents, autoencoder)


def _fitted_codec(
    space: _Space, pictures: Pictures, options: Options, device: torch.device
) -> Codec:
    """The codec, with what it takes from the data."""
    shuffled = np.random.RandomState(0).permutation(pictures.training)
    match space.codec:
        case Latents() if options.start_from:
            return space.codec.for_pictures(pictures.shape)
        case Latents():
            ready = ready_codec(space.codec.for_pictures(pictures.shape), space.autoencoder, device)
            scaled = ready.normalised_on(pictures.pixels[shuffled[:_ENCODED_FOR_SCALE]])
            return replace(scaled, network=None)
        case Standardised():
            count = max(64, _VALUES_FOR_SCALE // pictures.pixels[0].size)
            return space.codec.scaled_to(pictures.pixels[shuffled[:count]])
    wanted = options.preset != "paper" if options.palette is None else options.palette
    sprites = sprites_for(pictures.pixels) if wanted and pictures.codec == Codec() else None
    return sprites or pictures.codec
