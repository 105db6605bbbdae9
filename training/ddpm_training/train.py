"""From pictures to a run folder."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from ddpm_common.console import reporting
from ddpm_core.errors import require
from ddpm_core.progress import Report, log
from ddpm_training.config import planning
from ddpm_training.data.sources.find import Data, find_source
from ddpm_training.data.sources.format_1 import format_1_source
from ddpm_training.data.sources.paired import matched, refuse_pairs_as_classes
from ddpm_training.data.sources.source import Source
from ddpm_training.loop.objectives import Loss, squared_error
from ddpm_training.loop.session import training_session
from ddpm_training.options import DEFAULT_BUDGETS, Budget, Machine, Options
from ddpm_training.preparation.pairs import prepare_pairs
from ddpm_training.preparation.pictures import prepare_pictures
from ddpm_training.preparation.start import asked, start_on
from ddpm_training.preparation.summary import describe
from ddpm_training.runs import manifest, run_folder
from ddpm_training.runs.checkpoint import Config, latest_config
from ddpm_training.runs.trained import Trained, load_trained


def train(
    data: Data,
    run: str | Path,
    budget: Budget = Budget(),
    options: Options = Options(),
    machine: Machine = Machine(),
    *,
    given: Data | None = None,
    loss: Loss = squared_error,
    report: Report | None = None,
    started: float | None = None,
) -> Config:
    """Train on `data` in the folder `run`, or resume it. Returns where the run stands.

    With `given`, the model learns to answer each of those pictures with its match in `data`.
    Progress is shown on standard error, or else passed to `report`.
    """
    run = Path(run)
    planning.choose_schedule(options)  # so that a bad one is refused before pictures are read
    run_folder.check(run)
    source, inputs = _sources(data, given, options, latest_config(run))
    if options.preset == "paper" and machine.precision == "auto":
        machine = replace(machine, precision="fp32")
    with (
        reporting(report) as report,
        training_session(run, budget, DEFAULT_BUDGETS[options.preset], machine, started) as session,
    ):
        changes = partial(manifest.changes, run, source.files)
        session.check_same(asked(options, loss), source.fingerprint, changes)
        if session.saved and session.finished():
            return session.saved
        base = None if session.saved else _base(options, bool(inputs))
        with session.hardware.accelerator.main_process_first():
            if inputs or options.task:
                prepared = prepare_pairs(source, inputs, options, session, base, report)
            else:
                prepared = prepare_pictures(source, options, session, base, report)
            start = start_on(prepared, loss, source, options, session, base)
        if source.files and session.hardware.accelerator.is_main_process:
            manifest.write_manifest(run, source.files)
        log.info(describe(source, prepared.pictures, start.config))
        reached = session.learn(start, report)
        if (stale := (reached.recipe.ema or 0) ** reached.step) > 0.1:
            log.warning(
                f"the average is still {stale:.0%} its starting weights; "
                "train further or lower --ema"
            )
    return reached


def _sources(
    data: Data, given: Data | None, options: Options, saved: Config | None
) -> tuple[Source, Source | None]:
    """With `given`, the first source's fingerprint and files cover both."""
    if saved and saved.spec.held_out is None and given is None:
        return format_1_source(data, saved.fingerprint), None
    source = find_source(data, options.channels_at)
    if given is None:
        if options.classes is None and not saved:
            refuse_pairs_as_classes(source)
        return source, None
    inputs = matched(source, find_source(given, options.channels_at))
    files = {**source.files, **{f"the given {name}": mark for name, mark in inputs.files.items()}}
    return replace(source, fingerprint=source.fingerprint + inputs.fingerprint, files=files), inputs


def _base(options: Options, has_inputs: bool) -> Trained | None:
    """The model to fine-tune."""
    if not options.start_from:
        return None
    base = load_trained(options.start_from).for_fine_tuning()
    base.unet.spec.require_denoiser("be fine-tuned")
    given = base.unet.spec.given
    task = given and given.task
    needs = f"--task {task}" if task else "--given" if given else "neither --given nor --task"
    alike = (task, bool(given and not task)) == (options.task, has_inputs)
    require(alike, f"the model in --from is fine-tuned with {needs}")
    return base
