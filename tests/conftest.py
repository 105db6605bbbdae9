import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from ddpm_common.cores import usable_cores
from ddpm_export.export import export
from ddpm_inference import Pipeline
from tests.support import SOFTWARE_VULKAN, random_unet

# WebGPU's plug-in reads these once for a process, in whichever test first looks for a GPU.
if SOFTWARE_VULKAN.exists():
    os.environ.update(
        ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER="1", VK_ICD_FILENAMES=str(SOFTWARE_VULKAN)
    )

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def one_thread_for_pytorch(request):
    """Test files run side by side, and small networks gain nothing from a second thread."""
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "set_num_threads", lambda _: None)
        if request.path.parent.name != "inference":
            patch.setenv("OMP_NUM_THREADS", "1")
        yield


usable_cores()  # it is remembered, so engines in this process have every core


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A model file with random weights and three classes."""
    path = tmp_path_factory.mktemp("models") / "tiny.onnx"
    export(random_unet(), path, fit=False)
    return path


@pytest.fixture(scope="session")
def bundled():
    return Pipeline.load(device="cpu")
