"""How long work tells its caller what is going on."""

import logging
from collections.abc import Callable

log = logging.getLogger("ddpm")

Report = Callable[[float, str], None]
"""Takes the share that is done, 0 to 1, and a few words on what is being done."""


def silent(done: float, text: str) -> None:
    """The report for a caller that is not watching."""
