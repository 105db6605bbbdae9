"""ddpm-train as a process: signals, a full disk, a rival, and a launcher."""

import signal

import pytest
import torch

from ddpm_training.checkpoint import read_config, read_tensors
from ddpm_training.run_folder import checkpoints
from tests.support import free_port, refusal, start, succeed, wait_until

SMALL = "--widths", "16,16", "--batch-size", 8, "--device", "cpu"


def started(run, **options):
    process = start(
        "ddpm-train", run.parent / "data", "-o", run, "--steps", 10**6, *SMALL, **options
    )
    wait_until(lambda: any(run.glob("previews/*.png")) or process.poll() is not None)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first_and_resuming_ends_as_an_unbroken_run(data, tmp_path, number):
    with started(tmp_path / "broken") as process:
        process.send_signal(number)
        assert "the same command resumes it" in process.communicate(timeout=60)[1]
    assert process.returncode == 128 + number
    steps = read_config(checkpoints(tmp_path / "broken")[-1]).step + 3
    for run in ("broken", "whole"):
        succeed("ddpm-train", data, "-o", tmp_path / run, "--steps", steps, *SMALL)
    broken, whole = (read_tensors(checkpoints(tmp_path / run)[-1]) for run in ("broken", "whole"))
    torch.testing.assert_close(broken, whole, rtol=0, atol=0)


def test_a_rival_is_refused_and_a_killed_run_resumes(data, tmp_path):
    run = tmp_path / "run"
    with started(run) as process:
        try:
            assert "another trainer" in refusal("ddpm-train", data, "-o", run, *SMALL)
            wait_until(lambda: checkpoints(run))
        finally:
            process.kill()
    steps = read_config(checkpoints(run)[-1]).step + 1
    assert "resuming" in succeed("ddpm-train", data, "-o", run, "--steps", steps, *SMALL).stderr


def test_a_full_disk_leaves_the_last_checkpoint_whole(data, tmp_path):
    command = "ddpm-train", data, "-o", tmp_path / "run", *SMALL, "--steps"
    said = succeed(*command, 2).stderr
    assert "found 24 pictures, 1 held out; 2 classes (blue, red); learning them at 8x8 RGB" in said
    assert "cannot write" in refusal(*command, 4, file_bytes=50_000)
    (kept,) = (tmp_path / "run" / "checkpoints").iterdir()
    assert read_config(kept).step == 2


def test_two_processes_take_the_steps_of_one(data, tmp_path):
    port = free_port()
    launcher = (
        "torchrun",
        "--nproc-per-node",
        2,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        port,
        "--no-python",
    )
    options = data, *SMALL, "--precision", "fp32", "--steps"
    for steps in (2, 4):
        said = succeed(
            *launcher, "ddpm-train", *options, steps, "--accumulate", 2, "-o", tmp_path / "two"
        ).stderr
    assert said.count("in 2 processes") == 1
    succeed("ddpm-train", *options, 4, "-o", tmp_path / "one")
    one, two = (read_tensors(checkpoints(tmp_path / run)[-1], "muon.") for run in ("one", "two"))
    torch.testing.assert_close(two, one, rtol=0.02, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--size 12y", "N or HxW"),
        ("--size 5000", "size"),
        ("--minutes 1 --steps 1", "not both"),
        ("--widths 4096,4096,4096", "limit"),
    ],
)
def test_bad_options_are_refused_before_training(data, tmp_path, options, cause):
    assert cause in refusal(
        "ddpm-train", data, "-o", "run", *options.split(), cwd=tmp_path, memory_bytes=3 * 10**9
    )
