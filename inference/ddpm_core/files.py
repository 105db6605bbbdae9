"""Writing files so that a final name never holds half of one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ddpm_core.errors import DdpmError, require

PARTIAL = ".partial"


@contextmanager
def whole_file(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden path to write, which becomes `path` only if the block succeeds.

    A durable file also survives a power cut, at the cost of waiting for the disk.
    """
    partial = path.with_name(f".{secrets.token_hex(6)}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise DdpmError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if os.path.lexists(partial):
            partial.unlink()


def write_file(path: Path, content: bytes, *, durable: bool = True) -> None:
    with whole_file(path, durable=durable) as partial:
        partial.write_bytes(content)


def check_writable(path: Path, *, overwrite: bool = False) -> None:
    """Find out now, not after the long work, that `path` cannot or must not be written."""
    require(not path.is_dir(), f"{path} is a folder; give the name of a file")
    require(overwrite or not path.exists(), f"{path} exists; choose another name or --overwrite")
    trial = path.with_name(f".{secrets.token_hex(6)}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise DdpmError(f"cannot write {path}: {error.strerror}") from error
