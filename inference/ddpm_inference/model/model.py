"""A model in memory. It is plain data, and needs its file no more."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ddpm_core.sampling.fitted import Fitted
from ddpm_core.spec import Spec
from ddpm_inference.model.layers import Layer
from ddpm_inference.model.portable import Portable
from ddpm_inference.model.probe import Probe
from ddpm_inference.model.signature import DENOISER, Signature

BUNDLED_FOLDER = Path(__file__).parents[1] / "bundled"


@dataclass(frozen=True, eq=False)
class StoredNetwork:
    """All that a backend needs to run a network, and to check that it does so correctly."""

    signature: Signature
    layers: Sequence[Layer]
    probe: Probe

    def portable_graph(self) -> bytes:
        return Portable(self.signature, self.layers).graph()[0].SerializeToString()


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    """The file's name or the Hub id; never a full path, since pictures record it."""
    spec: Spec
    networks: Mapping[str, StoredNetwork]
    fitted: Sequence[Fitted] = ()
    path: Path | None = None
    """Absolute, if it came from a file."""

    @property
    def denoiser(self) -> StoredNetwork:
        return self.networks[DENOISER]

    @property
    def is_bundled(self) -> bool:
        return self.path is not None and self.path.parent == BUNDLED_FOLDER

    @cached_property
    def identity(self) -> str:
        """Tells models apart: other weights give other answers to the probe."""
        marks = [self.denoiser.probe.answers, [each.psnr for each in self.fitted]]
        return hashlib.sha256(json.dumps(marks).encode()).hexdigest()[:16]
