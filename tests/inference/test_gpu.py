from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings

from ddpm_core.images.pixels import psnr, to_values
from ddpm_inference import Pipeline
from ddpm_inference.backends.cuda import doctor
from ddpm_inference.backends.cuda.engine import CudaEngine
from ddpm_inference.backends.gpu import HALF_TOLERANCE
from ddpm_inference.model.probe import relative_error
from ddpm_training.networks.adapter import numpy_network
from tests.inference.strategies import unets
from tests.support import assert_same_pictures, inputs, model_of

pytestmark = pytest.mark.skipif(not doctor.gpu_present(), reason="needs an NVIDIA GPU")


@settings(max_examples=10)
@given(unets())
def test_the_fused_graph_replays_correctly_at_several_sizes(unet):
    engine = Pipeline(model_of(unet), "cuda").engine
    assert "fp16 graph with replay" in engine.describe(1)
    for seed, count in enumerate((1, 7, 1, 7)):
        batch = inputs(unet.spec, count, seed)
        assert (
            relative_error(engine.network(count)(batch), numpy_network(unet)(batch))
            < HALF_TOLERANCE
        )


def test_two_models_capture_and_replay_from_two_threads():
    def draw(precision):
        pipeline = Pipeline.load(None, "cuda", precision)
        first, _, again = (pipeline.sample(count, seed=0) for count in (1, 40, 1))
        assert "with replay" in pipeline.engine.describe(1)
        assert_same_pictures(first, again)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(draw, ("fp16", "fp32")))


def test_a_seed_gives_the_cpus_picture(bundled):
    assert_same_pictures(
        Pipeline.load(None, "cuda", "fp32").sample(8, seed=0), bundled.sample(8, seed=0)
    )
    half, exact = (
        to_values(np.concatenate(list(each.batches(each.plan(32, seed=0)))))
        for each in (Pipeline.load(None, "cuda"), bundled)
    )
    assert psnr(half, exact).mean() > 40


@pytest.mark.parametrize("name", ["fashion-mnist", "flowers"])
def test_a_run_that_stays_on_the_card_gives_the_cpus_pictures(monkeypatch, caplog, name):
    monkeypatch.setattr(CudaEngine, "keeps_state", lambda *_: True)
    found, exact = (
        to_values(Pipeline.load(name, device).arrays(8, seed=0)) for device in ("cuda", "cpu")
    )
    assert psnr(found, exact).mean() > 40
    assert "from the host" not in caplog.text
