"""Opening what an earlier release stored."""

from collections.abc import Callable, Sequence
from typing import Any

from ddpm_core.errors import check_whole, require

Stored = dict[str, Any]
Migration = Callable[[Stored], Stored]
"""From the metadata of one format to that of the next. A released one never changes."""


def as_tuples(value: Any) -> Any:
    """JSON turns tuples into lists, at any depth; this turns them back."""
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value


def newest_format(migrations: Sequence[Migration]) -> int:
    return len(migrations) + 1


def migrated(stored: Stored, migrations: Sequence[Migration]) -> Stored:
    """The metadata as the newest format has it. `migrations[0]` starts from format 1."""
    version, newest = stored["format"], newest_format(migrations)
    check_whole("its format", version, 1, 2**31)
    require(
        version <= newest, f"it has format {version}; upgrade ddpm-onnx, which reads up to {newest}"
    )
    for migration in migrations[version - 1 :]:
        stored = migration(stored)
    return stored


def spec_from_format_1(spec: Stored) -> Stored:
    """Models and checkpoints both hold a spec. In format 1, every state was a picture's bytes."""
    return spec | {
        "codec": {"kind": "bytes"},
        "guided_levels": None,
        "held_out": None,
        "given": None,
        "clip_range": None,
        "autoguided": False,
        "schedule": spec["schedule"] | {"listed": [], "zero_terminal_snr": False},
    }
