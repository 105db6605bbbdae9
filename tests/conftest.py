import pytest
from hypothesis import HealthCheck, settings

from ddpm_export.export import export
from ddpm_inference import Pipeline
from tests.support import random_unet

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A model file with random weights and three classes."""
    path = tmp_path_factory.mktemp("models") / "tiny.onnx"
    export(random_unet(), path, fit=False)
    return path


@pytest.fixture(scope="session")
def bundled():
    return Pipeline.load(device="cpu")
