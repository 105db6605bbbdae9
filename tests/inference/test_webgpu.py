"""WebGPU on Chromium's software adapter, which is a real second device although a slow one."""

import ctypes.util
import logging
import os

import numpy as np
import pytest

from ddpm_inference import DdpmError, Pipeline
from ddpm_inference.backends import devices, gpu, webgpu
from ddpm_inference.backends.runtime import Session, ort
from ddpm_inference.backends.thread import GPU_THREAD
from ddpm_inference.standalone import resident
from tests.export.kinds import model
from tests.forking.child import in_forked_child
from tests.support import SOFTWARE_VULKAN, assert_same_pictures, read_folder, refusal, succeed

pytestmark = pytest.mark.skipif(
    not (SOFTWARE_VULKAN.exists() and ctypes.util.find_library("vulkan")),
    reason="needs Debian's chromium and libvulkan1",
)


@pytest.fixture(autouse=True)
def warnings_only(caplog):
    caplog.set_level(logging.WARNING, "ddpm")


@pytest.fixture(scope="module")
def pipelines():
    opened = {}
    return lambda kind: opened.get(kind) or opened.setdefault(kind, Pipeline(model(kind), "webgpu"))


def on_cpu(kind, count, **request):
    return Pipeline(model(kind), "cpu").sample(count, **request)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("latents", {"steps": 4}),
        ("autoguided", {"sampler": "ddpm", "steps": 3}),
        ("autoguided", {"steps": 2, "image": np.zeros((8, 12, 3), np.uint8), "clip": False}),
        (
            "autoguided",
            {"steps": 2, "image": np.zeros((8, 12, 3), np.uint8), "mask": np.eye(8, 12) > 0},
        ),
    ],
)
def test_a_seed_gives_the_cpus_pictures(pipelines, caplog, kind, settings):
    found = pipelines(kind).sample(2, seed=4, **settings)
    assert_same_pictures(found, on_cpu(kind, 2, seed=4, **settings))
    assert not caplog.text


def test_only_the_states_that_are_looked_at_come_back(pipelines, monkeypatch):
    pipeline, fetched = pipelines("autoguided"), []
    pipeline.sample(steps=5)
    monkeypatch.setattr(Session, "__call__", lambda *_: pytest.fail("the host took a step"))
    monkeypatch.setattr(
        ort.OrtValue,
        "numpy",
        lambda it, own=ort.OrtValue.numpy: fetched.append(it.device_name()) or own(it),
    )
    steps = list(pipeline.denoise(seed=1, steps=5))
    assert fetched == ["webgpu"]
    guess = steps[1].x0
    assert fetched == ["webgpu"] * 2
    monkeypatch.undo()
    expected = list(Pipeline(model("autoguided"), "cpu").denoise(seed=1, steps=5))[1].x0
    np.testing.assert_allclose(guess, expected, atol=1e-3)


def test_a_run_leaves_none_of_its_states_on_the_device(pipelines):
    def held_after(steps):
        pipelines("autoguided").sample(steps=steps)
        return GPU_THREAD.run(lambda: len(GPU_THREAD.held))

    assert held_after(5) >= held_after(9)


@pytest.mark.parametrize("fault", ["lost in mid-run", "wrong"])
def test_the_host_takes_over_from_a_step_graph_that_fails(monkeypatch, caplog, fault):
    calls = []

    def step(graph, fed, before, own=resident._step):
        calls.append(fed)
        if len(calls) == 4:
            raise RuntimeError("the device was lost")
        return own(graph, fed | {"numbers": fed["numbers"] * (1 + (fault == "wrong"))}, before)

    monkeypatch.setattr(resident, "_step", step)
    steps = list(Pipeline(model("autoguided"), "webgpu").denoise(seed=1, steps=4))
    assert [step.number for step in steps] == [1, 2, 3, 4]
    assert_same_pictures(steps[-1].images, on_cpu("autoguided", 1, seed=1, steps=4))
    assert ("off by" if fault == "wrong" else "device was lost") in caplog.text


def test_auto_takes_only_a_real_gpu_that_is_measured_to_be_faster(monkeypatch):
    def chosen(seconds):
        monkeypatch.setattr(
            devices, "_seconds", lambda _, engine: seconds[engine.describe(1).split()[0]]
        )
        return Pipeline(model("autoguided")).engine.describe(1).split()[0]

    monkeypatch.setattr(devices.doctor, "gpu_present", lambda: False)
    monkeypatch.setattr(devices, "_FLOPS_WORTH_A_RACE", 0)
    assert chosen({"cpu": 2, "webgpu": 1}) == "cpu"
    monkeypatch.setattr(webgpu, "is_software", lambda _: False)
    assert chosen({"cpu": 2, "webgpu": 1}) == "webgpu"
    assert chosen({"cpu": 1, "webgpu": 2}) == "cpu"


def test_a_gpu_that_fails_in_the_race_is_passed_over_aloud(monkeypatch, caplog):
    monkeypatch.setattr(devices.doctor, "gpu_present", lambda: False)
    monkeypatch.setattr(devices, "_FLOPS_WORTH_A_RACE", 0)
    monkeypatch.setattr(webgpu, "is_software", lambda _: False)
    monkeypatch.setattr(gpu, "attempted", lambda _: (None, "the device was lost"))
    assert Pipeline(model("autoguided")).engine.describe(1).startswith("cpu")
    assert "the CPU is used instead: webgpu failed: the device was lost" in caplog.text


def test_a_forked_child_is_told_to_use_spawn(pipelines):
    pipeline = pipelines("autoguided")

    def in_child():
        with pytest.raises(DdpmError, match="with spawn"):
            pipeline.sample()

    in_forked_child(in_child)


def test_the_command_draws_with_it_or_says_what_is_missing(tiny, tmp_path):
    words = "ddpm-infer", tiny, "--device", "webgpu", "--seed", 0, "--steps", 2
    assert "webgpu (a software adapter" in succeed(*words, cwd=tmp_path).stderr
    expected = Pipeline.load(tiny, "cpu").sample(seed=0, steps=2)
    assert_same_pictures(read_folder(tmp_path / "out"), expected)
    assert "WebGPU: ready" in succeed("ddpm-infer", "--doctor").stdout
    nothing = {"VK_ICD_FILENAMES": os.devnull}
    assert "WebGPU cannot run" in refusal(*words, cwd=tmp_path, env=nothing)
