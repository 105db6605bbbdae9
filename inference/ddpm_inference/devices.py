"""From a device's name to an engine."""

from ddpm_inference.cpu_engine import CpuEngine


def open_engine(model, device, precision):
    return CpuEngine(model)
