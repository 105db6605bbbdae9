"""From the config of each released format of checkpoints to that of the next."""

from ddpm_core.formats import Migration, Stored, spec_from_format_1

_ARCHITECTURE_OF_FORMAT_1: Stored = {
    "alterations": 0,
    "bypass": False,
    "periodic": False,
    "lean": False,
    "scale_shift": False,
    "residual_down": [],
    "residual_up": [],
    "activation": "silu",
    "embedding_width": None,
    "recentred": False,
    "middle": True,
    "middle_gain": 1.0,
    "middle_groups": None,
}


def _from_format_1(stored: Stored) -> Stored:
    return stored | {
        "spec": spec_from_format_1(stored["spec"]),
        "architecture": stored["architecture"] | _ARCHITECTURE_OF_FORMAT_1,
        "recipe": stored["recipe"] | {"augmentations": 0},
    }


MIGRATIONS: list[Migration] = [_from_format_1]
