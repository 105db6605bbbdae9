import signal

import numpy as np
import pytest

from ddpm_core.diffusion.noise import start_noise
from ddpm_core.errors import DdpmError
from ddpm_core.progress import silent
from ddpm_core.sampling import denoisers, samplers
from ddpm_core.sampling.fitted import CONVERGED_DB
from ddpm_core.sampling.loop import run
from ddpm_core.spec import Spec
from ddpm_export import fitting
from ddpm_export.export import export
from ddpm_export.regression import Trajectories
from ddpm_inference import Pipeline
from ddpm_inference.model.portable import Portable
from ddpm_inference.model.probe import relative_error
from ddpm_training.runs.checkpoint import read_tensors
from ddpm_training.runs.trained import find_checkpoint
from tests.core import mixture
from tests.support import ROOT, random_unet, refusal, start

RUN = ROOT / "tests" / "fixtures" / "format-1" / "run"


def test_the_averaged_weights_are_exported(tmp_path):
    export(RUN, tmp_path / "m.onnx", fit=False)
    (layer,) = (
        each
        for each in Pipeline.load(tmp_path / "m.onnx", "cpu").model.denoiser.layers
        if each.name == "conv_in"
    )
    stored = read_tensors(find_checkpoint(RUN))
    assert np.array_equal(layer.weights["weight"], stored["average.conv_in.weight"])
    assert not np.array_equal(layer.weights["weight"], stored["network.conv_in.weight"])


def test_a_graph_that_disagrees_with_pytorch_is_not_put_in_place(tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_text("earlier")
    monkeypatch.setattr(Portable, "silu", lambda self, layer, x: x)
    with pytest.raises(DdpmError, match="off from PyTorch"):
        export(random_unet(), tmp_path / "m.onnx", fit=False, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_full_disk_a_signal_or_a_taken_name_keeps_the_earlier_model(tmp_path):
    (tmp_path / "model.onnx").write_text("earlier")
    assert "--overwrite" in refusal("ddpm-export", RUN, cwd=tmp_path)
    assert "cannot write" in refusal(
        "ddpm-export", RUN, "--no-fit", "--overwrite", cwd=tmp_path, file_bytes=9000
    )
    for number in (signal.SIGINT, signal.SIGKILL):
        with start("ddpm-export", RUN, "--overwrite", cwd=tmp_path) as process:
            assert "fitting" in process.stderr.readline()
            process.send_signal(number)
            assert "Traceback" not in process.communicate()[1]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_slow_fitting_is_left_out_with_a_word_on_how_to_ask(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(fitting, "PATIENCE", 0)
    caplog.set_level("INFO", "ddpm")
    export(random_unet(), tmp_path / "m.onnx")
    assert "--fit asks for it" in caplog.text
    assert not Pipeline.load(tmp_path / "m.onnx", "cpu").model.fitted


def test_states_between_the_fine_steps_lie_on_the_trajectory():
    schedule, noise = mixture.SCHEDULE, start_noise([0], (1, 8, 8))
    fine = Trajectories.solve(schedule, mixture.denoiser, noise, 56)
    t = samplers.solver_timesteps(schedule, 300)
    for step in list(run(samplers.multistep(schedule, t), mixture.denoiser, noise, iter(())))[
        20:280:40
    ]:
        assert relative_error(fine.state(float(schedule.level(step.t))), step.x) < 2e-3


def test_kept_tables_beat_the_general_solver_on_other_noises():
    spec = Spec(1, 12, 12, prediction="x0")
    kept = fitting.fit_samplers(mixture.network, spec, None, fitting.Effort(16, 2), silent)
    noise, clipped = (
        start_noise(range(16), spec.state_shape),
        denoisers.clipped(mixture.denoiser, 1),
    )
    fresh = {
        clip: Trajectories.solve(spec.schedule, denoiser, noise, 56)
        for clip, denoiser in ((False, mixture.denoiser), (True, clipped))
    }
    assert {(len(each.table), each.clip) for each in kept} >= {
        (k, clip) for k in (3, 5, 10) for clip in (True, False)
    }
    for each in kept:
        general = samplers.multistep(
            spec.schedule, samplers.solver_timesteps(spec.schedule, len(each.table))
        )
        assert fresh[each.clip].closeness(each.table) > fresh[each.clip].closeness(general)


def test_the_least_effort_stops_at_the_first_table_that_has_converged():
    spec, effort = Spec(1, 12, 12, prediction="x0"), fitting.Effort(12, 0, brief=True)
    kept = fitting.fit_samplers(mixture.network, spec, None, effort, silent)
    for clip in spec.clippings:
        *shorter, last = (each.psnr for each in kept if each.clip == clip)
        assert max(shorter) < CONVERGED_DB <= last


def test_a_table_that_loses_is_dropped(monkeypatch):
    def poor(fine, levels, told):
        return samplers.ddim(fine.schedule, samplers.trailing(1000, len(levels))), 0.0

    monkeypatch.setattr(fitting, "fit_table", poor)
    kept = fitting.fit_samplers(
        mixture.network, Spec(1, 4, 4, prediction="x0"), None, fitting.Effort(4, 0), silent
    )
    assert not [each for each in kept if len(each.table) > 5]
