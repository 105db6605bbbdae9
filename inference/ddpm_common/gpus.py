"""Whether the machine has a GPU, as far as can be told with no driver."""

from pathlib import Path


def card_on_bus() -> bool:
    """Whether Linux sees an NVIDIA display device."""
    devices = Path("/sys/bus/pci/devices").glob("*")
    ids = (((each / "vendor").read_text(), (each / "class").read_text()) for each in devices)
    return any(vendor.startswith("0x10de") and kind.startswith("0x03") for vendor, kind in ids)
