"""All of the CUDA path that a CPU can check. test_gpu.py has the rest."""

import gc
import logging
import platform
import re
import struct
import sys
import threading
import tomllib
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from packaging.requirements import Requirement

from ddpm_core.diffusion.noise import start_noise
from ddpm_core.images.pixels import psnr, to_values
from ddpm_core.network import Inputs
from ddpm_core.sampling.loop import finish
from ddpm_inference import DdpmError, Pipeline
from ddpm_inference.backends.cuda import architectures, doctor, driver, engine
from ddpm_inference.backends.cuda.architectures import Architecture, compiled_for
from ddpm_inference.backends.cuda.graph import Cuda
from ddpm_inference.backends.cuda.replay import Replay
from ddpm_inference.backends.devices import open_engine
from ddpm_inference.backends.runtime import CPU, Session, ort
from ddpm_inference.model.probe import relative_error
from ddpm_inference.standalone import graphs, resident
from ddpm_training.networks.adapter import numpy_network
from tests.forking.child import in_forked_child
from tests.inference.cuda_reference import ReferenceBuilder, expanded
from tests.inference.strategies import AUTOENCODER, codec_network, codec_networks, unets
from tests.support import (
    ROOT,
    assert_same_pictures,
    inputs,
    random_unet,
    refusal,
    stored,
    succeed,
    wait_until,
)

CARDS = driver.Card("Card A", (8, 0)), driver.Card("Card B", (8, 9))
no_gpu = pytest.mark.skipif(doctor.gpu_present(), reason="needs a machine with no GPU")


@settings(max_examples=25)
@given(unets())
def test_the_fp16_graph_agrees_with_pytorch(unet):
    model, batch = stored(unet), inputs(unet.spec, 2)
    answer = Session(expanded(Cuda(model.signature, model.layers)), 1)(batch)
    assert 1e-5 < relative_error(answer, numpy_network(unet)(batch)) < engine.HALF_TOLERANCE


@settings(max_examples=20)
@given(codec_networks())
def test_the_fp16_graph_of_a_network_of_x_alone_agrees_with_pytorch(pair):
    model, network = pair
    batch = model.signature.example(5, 2)
    answer = Session(expanded(Cuda(model.signature, model.layers)), 1)(batch)
    assert answer.shape == (2, *model.signature.output_shape)
    assert relative_error(answer, network(batch)) < engine.HALF_TOLERANCE


def test_onnx_runtime_accepts_the_fused_nodes_and_lacks_only_their_kernels(bundled):
    graph = Cuda(bundled.model.denoiser.signature, bundled.model.denoiser.layers)
    model, _ = graph.graph()
    onnx.checker.check_model(model)
    fused = {node.op_type for node in model.graph.node if node.domain}
    assert fused == {"NhwcConv", "GroupNorm", "SkipGroupNorm", "MultiHeadAttention"}
    # Schemas and types are checked before kernels are looked for.
    with pytest.raises(Exception, match=r"NOT_IMPLEMENTED|Failed to find kernel"):
        Session(model.SerializeToString(), 1)


def test_bound_calls_answer_each_new_input_at_any_size():
    unet = random_unet()
    network = Replay(Session(stored(unet).portable_graph(), 1), ("cpu", 0))
    batches = [inputs(unet.spec, count, seed) for seed, count in enumerate((1, 5, 5, 6, 9, 1))]
    answers = [network(batch) for batch in batches]
    for batch, answer in zip(batches, answers, strict=True):
        assert relative_error(answer, numpy_network(unet)(batch)) < 1e-4


def test_no_graph_is_replayed_once_a_larger_batch_has_moved_gemms_buffer(monkeypatch):
    unet, ones, captured = random_unet(), [0], {}
    session = Session(stored(unet).portable_graph(), 1)

    def run(binding, options, plain=session.inner.run_with_iobinding):
        """As on CUDA: an id's first run grows the buffer, and later ones read where it then lay."""
        graph_id = options.get_run_config_entry("gpu_graph_id")
        plain(binding, options)
        rows = binding.get_outputs()[0].shape()[0]
        if graph_id not in captured:
            ones[0] = max(ones[0], rows)
            captured[graph_id] = rows, ones[0]
        assert captured[graph_id] == (rows, ones[0])

    monkeypatch.setattr(session.inner, "run_with_iobinding", run)
    network = Replay(session, ("cpu", 0))
    for count in (2, 8, 2, 8, 4, 2, 16, 4, 16):
        network(inputs(unet.spec, count))
    assert [rows for rows, _ in captured.values()] == [2, 8, 2, 4, 16, 4]


@pytest.fixture
def machine(monkeypatch, caplog):
    """A driver that reports two healthy cards."""
    caplog.set_level(logging.WARNING, "ddpm")
    monkeypatch.setattr(driver, "find_driver", lambda: driver.Driver((99, 0), CARDS))
    monkeypatch.setattr(driver, "free_memory", lambda: 2**33)
    monkeypatch.setattr(driver, "select", lambda index: None)
    monkeypatch.setattr(architectures, "compiled_for", lambda: [Architecture((8, 0))])
    monkeypatch.setattr(doctor, "missing_libraries", list)
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CUDAExecutionProvider", CPU])
    monkeypatch.setattr(ort, "cuda_version", "13.0")
    return monkeypatch


@pytest.fixture
def card(machine):
    """Sessions that run on the CPU provider, through a hook that can spoil their answers."""
    state = SimpleNamespace(
        spoil=lambda half, answer: answer, threads=set(), indices=set(), opened=0, freed=[]
    )

    def open_network(graph, index, replay):
        half = isinstance(graph, Cuda)
        session = Session(expanded(graph) if half else graph, 1)
        inner = Replay(session, ("cpu", 0)) if replay else session
        state.indices.add(index)
        state.threads.add(threading.get_ident())
        state.opened += 1
        weakref.finalize(session, lambda: state.freed.append(threading.get_ident()))

        def network(batch):
            state.threads.add(threading.get_ident())
            return state.spoil(half, inner(batch))

        return network

    machine.setattr(engine, "open_network", open_network)
    return state


def test_fp16_pictures_are_within_40_db_of_the_cpus(card, bundled):
    pipeline = Pipeline.load(device="cuda:1")
    assert (pipeline.engine.describe(1), card.indices) == (
        "cuda:1 (Card B, fp16 graph with replay)",
        {1},
    )
    half, exact = (
        to_values(np.concatenate(list(each.batches(each.plan(6, seed=0)))))
        for each in (pipeline, bundled)
    )
    assert psnr(half, exact).mean() > 40


@pytest.mark.parametrize("role", AUTOENCODER)
def test_an_autoencoder_is_replayed_in_fp16(card, role):
    model, network = codec_network(*AUTOENCODER[role])
    opened = open_engine(model, "cuda", "auto")
    batch = Inputs(x=start_noise(range(5), model.signature.x_shape))
    assert relative_error(opened.network(5)(batch), network(batch)) < engine.HALF_TOLERANCE
    assert "fp16 graph with replay" in opened.describe(5)


def test_fp32_gives_the_cpus_pictures_from_any_thread_on_one(card, tiny):
    pipeline = Pipeline.load(tiny, precision="fp32")
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda seed: pipeline.sample(seed=seed)[0], range(3)))
    assert_same_pictures(found, Pipeline.load(tiny, "cpu").sample(3, seed=0))
    assert len(card.threads) == 1


def test_all_models_share_one_thread_which_selects_each_ones_card(card, machine):
    model, selected = stored(random_unet()), []
    machine.setattr(driver, "select", lambda index: selected.append((index, threading.get_ident())))
    engines = [open_engine(model, f"cuda:{index}", "fp32") for index in (0, 1)]
    for each in engines:
        each.network(1)(model.signature.example(0, 1))
    (thread,) = card.threads
    assert thread != threading.get_ident()
    assert selected == [(0, thread), (1, thread)] * 2


def test_sessions_are_freed_on_that_thread_whether_passed_over_or_dropped(card):
    card.spoil = lambda half, answer: answer * (1 + half)
    opened = open_engine(stored(random_unet()), "cuda", "auto")
    assert (card.opened, card.freed) == (2, [*card.threads])
    del opened
    gc.collect()
    wait_until(lambda: len(card.freed) == 2)
    assert card.freed == [*card.threads] * 2


def test_any_failure_ends_the_session_and_the_next_call_opens_another(card):
    def broken(half, answer):
        raise RuntimeError("operation failed due to a previous error during capture\nat line 1")

    model = stored(random_unet())
    network, batch = open_engine(model, "cuda", "fp32").network(2), model.signature.example(3, 2)
    expected, healthy, card.spoil = network(batch), card.spoil, broken
    with pytest.raises(DdpmError, match=r"cuda:0 failed: operation .* capture$"):
        network(batch)
    assert card.freed == [*card.threads]
    with pytest.raises(DdpmError, match="cannot run here"):
        network(batch)
    assert len(card.freed) == card.opened
    card.spoil = healthy
    np.testing.assert_array_equal(network(batch), expected)


def test_a_forked_child_gets_a_thread_and_sessions_of_its_own(card):
    model = stored(random_unet())
    network, batch = open_engine(model, "cuda", "fp32").network(2), model.signature.example(3, 2)
    expected = network(batch)

    def in_child():
        np.testing.assert_array_equal(network(batch), expected)
        assert (card.opened, card.freed) == (2, [])

    in_forked_child(in_child)


def test_a_child_of_a_process_that_started_cuda_is_told_to_use_spawn(monkeypatch):
    monkeypatch.setattr(driver, "_library", lambda: SimpleNamespace(cuInit=lambda flags: 0))
    monkeypatch.setattr(driver, "_call", lambda *arguments: None)
    assert driver.find_driver().cards == ()

    def in_child():
        with pytest.raises(DdpmError, match="with spawn"):
            driver.find_driver()

    in_forked_child(in_child)


def test_sessions_that_are_left_at_exit_are_freed_on_that_thread():
    code = """if True:
        import threading
        from ddpm_inference.backends.thread import GPU_THREAD
        class Session:
            def __del__(self):
                print(threading.current_thread().name)
        GPU_THREAD.run(lambda: GPU_THREAD.held.update(key=Session()))
    """
    assert succeed(sys.executable, "-c", code).stdout == "ddpm-gpu\n"


def test_only_the_fp16_graph_may_use_tf32(machine):
    asked = {}

    def session(graph, threads, providers):
        asked[type(graph)] = providers[0][1]["use_tf32"]
        raise RuntimeError("there is no GPU")

    machine.setattr(engine, "Session", session)
    with pytest.raises(DdpmError):
        open_engine(stored(random_unet()), "cuda", "auto")
    assert asked == {Cuda: 1, bytes: 0}


@pytest.fixture
def heavy(card, machine):
    """Every run counts as heavy, and step graphs run on the CPU provider. Holds their operators."""
    opened = []

    def open_session(graph, index, half, replay):
        opened.append({node.op_type for node in onnx.load_from_string(graph).graph.node})
        return Session(graph, 1)

    def step(graph, fed, before, own=resident._step):
        graph.engine.place = "cpu", 0
        return own(graph, fed, before)

    machine.setattr(engine, "_FLOPS_TO_HIDE_LAUNCHES", 0)
    machine.setattr(engine, "_FLOPS_TO_REPAY_OPENING", 0)
    machine.setattr(engine, "open_session", open_session)
    machine.setattr(resident, "_step", step)
    machine.setattr(graphs, "Graph", lambda: ReferenceBuilder(None))
    return opened


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_a_heavy_run_takes_every_step_in_the_step_graph(card, heavy, bundled, caplog, precision):
    pipeline = Pipeline(bundled.model, "cuda", precision)
    pipeline.sample(steps=5)
    card.spoil = lambda *_: pytest.fail("the host took a step")
    found, exact = (finish(each.denoise(3, seed=0, steps=5)) for each in (pipeline, bundled))
    assert 40 < psnr(found, exact).mean() < (80 if precision == "fp16" else np.inf)
    (operators,) = heavy
    assert ("InstanceNormalization" in operators) == (precision == "fp32")
    assert not caplog.text


def test_a_light_run_opens_no_step_graph(card, tiny, machine):
    machine.setattr(engine, "open_session", lambda *_, **__: pytest.fail("it opened one"))
    assert len(Pipeline.load(tiny, "cuda").sample(2)) == 2


def test_an_overflow_in_the_step_graph_is_never_shown(heavy, machine, tiny, caplog):
    def step(graph, fed, before, own=resident._step):
        return own(graph, fed | {"numbers": fed["numbers"] * (np.nan if before else 1)}, before)

    machine.setattr(resident, "_step", step)
    found, exact = (
        np.array([step.x for step in Pipeline.load(tiny, device).denoise(seed=0, steps=3)])
        for device in ("cuda", "cpu")
    )
    assert relative_error(found, exact) < engine.HALF_TOLERANCE
    assert "fp16 overflowed in the step graph" in caplog.text


def test_a_wrong_fp16_graph_is_passed_over_aloud(card, tiny, caplog):
    card.spoil = lambda half, answer: answer * (1 + half)
    assert "fp32" in Pipeline.load(tiny, "cuda").engine.describe(1)
    assert "fp16 graph with replay failed" in caplog.text


def test_an_overflow_in_mid_run_goes_on_in_fp32(card, tiny, caplog):
    pipeline = Pipeline.load(tiny, "cuda")
    card.spoil = lambda half, answer: answer * (np.nan if half else 1)
    assert_same_pictures(pipeline.sample(2, seed=0), Pipeline.load(tiny, "cpu").sample(2, seed=0))
    assert "fp16 overflowed" in caplog.text


def test_running_out_of_memory_retries_smaller(card, tiny, caplog):
    def cramped(half, answer):
        if len(answer) > 5:
            raise RuntimeError(
                "BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer"
            )
        return answer

    card.spoil = cramped
    pipeline = Pipeline.load(tiny, "cuda", "fp32")
    assert_same_pictures(pipeline.sample(9, seed=0), Pipeline.load(tiny, "cpu").sample(9, seed=0))
    assert pipeline.engine.batch_size == 4
    assert "out of memory" in caplog.text


def test_the_batch_size_follows_free_memory(card, machine):
    roomy = Pipeline.load(precision="fp32").engine.batch_size
    machine.setattr(driver, "free_memory", lambda: 2**26)
    assert 1 <= Pipeline.load(precision="fp32").engine.batch_size < roomy


@pytest.mark.parametrize(
    ("owner", "name", "broken", "remedy"),
    [
        (driver, "find_driver", lambda: None, "no NVIDIA driver"),
        (driver, "find_driver", lambda: driver.Driver((11, 8), CARDS), "upgrade the driver"),
        (
            doctor,
            "missing_libraries",
            lambda: ["cudnn 9"],
            r"cudnn 9.*onnxruntime-gpu\[cuda,cudnn\]",
        ),
        (
            architectures,
            "compiled_for",
            lambda: [Architecture((9, 0), "a"), Architecture((7, 5))],
            r"no code for the Card A \(compute capability 8.0\), only for sm_75, sm_90a",
        ),
        (doctor, "wheels", lambda: ["onnxruntime", "onnxruntime-gpu"], "both installed"),
        (ort, "get_available_providers", lambda: [CPU], "built without CUDA"),
    ],
)
def test_cuda_says_why_it_cannot_run_and_auto_explains_itself(
    machine, tiny, caplog, owner, name, broken, remedy
):
    machine.setattr(owner, name, broken)
    machine.setattr(doctor, "card_on_bus", lambda: True)
    with pytest.raises(DdpmError, match=remedy):
        Pipeline.load(tiny, "cuda")
    assert re.match(f"CUDA: cannot run: .*{remedy}", doctor.examine()[-1])
    assert Pipeline.load(tiny).engine.describe(1).startswith("cpu")
    assert "there is a GPU, but the CPU is used" in caplog.text


@pytest.mark.parametrize(
    ("code", "runs_on"),
    [
        (Architecture((8, 0)), [(8, 0), (8, 7)]),
        (Architecture((8, 6)), [(8, 7)]),
        (Architecture((12, 0), "a"), [(12, 0)]),
        (Architecture((9, 0), "a", ptx=True), [(9, 0)]),
        (Architecture((10, 0), "f", ptx=True), [(10, 0), (10, 3)]),
        (Architecture((10, 0), ptx=True), [(10, 0), (10, 3), (12, 0), (12, 1)]),
    ],
    ids=str,
)
def test_compiled_code_runs_on_the_cards_that_nvidias_rules_allow(code, runs_on):
    cards = (7, 0), (8, 0), (8, 7), (9, 0), (10, 0), (10, 3), (12, 0), (12, 1)
    assert list(filter(code.runs_on, cards)) == runs_on


@pytest.mark.skipif(
    (ort.__version__, sys.platform, platform.machine()) != ("1.32.0", "linux", "x86_64"),
    reason="the list is that of one wheel",
)
def test_the_architectures_are_read_from_the_installed_wheel():
    found = " ".join(map(str, sorted(set(architectures.compiled_for()))))
    assert found == "sm_75 sm_80 sm_86 sm_89 sm_90a sm_120a"


@pytest.mark.parametrize("content", [None, b"", struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 2**60) * 9])
def test_a_library_that_cannot_be_read_refuses_no_card(machine, tmp_path, content):
    if content is not None:
        (tmp_path / "library").write_bytes(content)
    machine.setattr(architectures, "compiled_for", compiled_for)
    machine.setattr(architectures, "cuda_library", lambda: tmp_path / "library")
    assert doctor.examine()[-1] == "CUDA: ready, on Card A"


@pytest.mark.parametrize("extra", [[], ["cuda"]])
@pytest.mark.parametrize(
    ("system", "processor", "wheel"),
    [
        ("linux", "x86_64", "onnxruntime-gpu"),
        ("win32", "AMD64", "onnxruntime-gpu"),
        ("linux", "aarch64", "onnxruntime"),
        ("win32", "ARM64", "onnxruntime"),
        ("darwin", "arm64", "onnxruntime"),
    ],
)
def test_no_install_brings_both_wheels(system, processor, wheel, extra):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + [
        line for name in extra for line in project["optional-dependencies"][name]
    ]
    here = {"sys_platform": system, "platform_machine": processor}
    wheels = [Requirement(line) for line in lines if line.startswith("onnxruntime")]
    assert {each.name for each in wheels if not each.marker or each.marker.evaluate(here)} == {
        wheel
    }


def test_a_card_that_is_not_there_is_refused(machine, tiny):
    with pytest.raises(DdpmError, match=r"no cuda:2.*cuda:1 \(Card B\)"):
        Pipeline.load(tiny, "cuda:2")


@no_gpu
def test_onnx_runtimes_silent_fall_to_the_cpu_is_caught(machine, tiny):
    with pytest.raises(DdpmError, match="CUDA cannot run"):
        Pipeline.load(tiny, "cuda")


@no_gpu
def test_with_no_gpu_auto_is_quiet_and_cuda_refuses(tmp_path):
    assert len(succeed("ddpm-infer", cwd=tmp_path).stderr.splitlines()) == 2
    assert "no NVIDIA driver" in refusal("ddpm-infer", "--device", "cuda", cwd=tmp_path)
    assert "CUDA: cannot run: no NVIDIA driver" in succeed("ddpm-infer", "--doctor").stdout
