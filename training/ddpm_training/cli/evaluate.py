"""ddpm-eval."""

import json
from pathlib import Path
from typing import Annotated

from rich.console import Console
from rich.table import Table
from typer import Argument, Option

from ddpm_common.console import progress_bar
from ddpm_common.files import check_writable, reserve_name, write_file
from ddpm_core.errors import require
from ddpm_core.images.pixels import to_png
from ddpm_core.progress import log
from ddpm_core.sampling.settings import Settings
from ddpm_inference import Pipeline
from ddpm_training.evaluation.evaluate import COUNT, LIKELIHOOD_COUNT, NOTE, Evaluation, evaluate
from ddpm_training.evaluation.inception import PAPERS_COUNT
from ddpm_training.evaluation.pairs import SAMPLES, PairEvaluation, evaluate_pairs


def _print(result: Evaluation) -> None:
    table = Table(
        "pictures", "count", "Fréchet", "kernel", "precision", "recall", "copies", box=None
    )
    for each in result.scores:
        shares = (f"{share:.1%}" for share in (each.precision, each.recall, each.copies))
        table.add_row(
            each.pictures, f"{each.count:,}", f"{each.frechet:.1f}", f"{each.kernel:.3f}", *shares
        )
    Console().print(table)
    if result.bits_per_dimension is not None:
        print(f"bits per dimension (variational bound, held out): {result.bits_per_dimension:.2f}")
    print(NOTE)
    if papers := result.inception:
        print(
            f"Inception, for {papers.samples:,} samples and {papers.reference_pictures:,} training "
            f"pictures: FID {papers.fid:.2f}, KID {papers.kid:.4f} ± {papers.kid_deviation:.4f}, "
            f"IS {papers.inception_score:.2f} ± {papers.inception_score_deviation:.2f}"
        )
        if papers.samples < PAPERS_COUNT:
            print(f"Papers use -n {PAPERS_COUNT}. Fewer samples give a higher FID.")


def _print_pairs(result: PairEvaluation) -> None:
    measures = next(iter(result.scores.values()))
    table = Table(f"{result.about['pairs']:,} pairs", *measures, box=None)
    for name, scores in result.scores.items():
        table.add_row(
            name, *(f"{each:.{2 if key == 'PSNR' else 3}f}" for key, each in scores.items())
        )
    Console().print(table)
    agreement = result.spread_and_error
    verdict = "predicts" if agreement >= 0.3 else "says little about"
    print(f"The spread {verdict} the error: their rank correlation is {agreement:.2f}.")


def command(
    names: Annotated[
        list[str], Argument(metavar="[MODEL] DATA", help="Default model: fashion-mnist.")
    ],
    n: Annotated[
        int | None,
        Option("-n", help=f"How many samples. Default: {COUNT}, or {SAMPLES} for a pair."),
    ] = None,
    given: Annotated[
        str | None, Option(help="For a model of pairs: the pictures that those of DATA answer.")
    ] = None,
    out: Annotated[
        Path, Option("-o", "--out", help="Gets scores.json and a sheet, numbered.")
    ] = Path("eval"),
    *,
    settings: Settings,
    inception: Annotated[
        bool, Option("--inception", help="Also give FID, KID and the Inception score.")
    ] = False,
    likelihood_count: Annotated[
        int, Option(help="Held-out pictures for bits per dimension; 0 leaves that out.")
    ] = LIKELIHOOD_COUNT,
    precision: Annotated[str, Option(help="auto (fp16 on CUDA), fp16 or fp32.")] = "auto",
    device: Annotated[str, Option(help="Where to sample: auto, cpu, cuda or webgpu.")] = "auto",
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score a model against its training pictures. Only --inception gives Inception FID."""
    require(len(names) <= 2, "give one model and one set of pictures")
    pipeline = Pipeline.load(names[0] if len(names) == 2 else None, device, precision)
    check_writable(out / "scores.json", overwrite=True)
    with progress_bar() as report:
        result: Evaluation | PairEvaluation
        if given or pipeline.spec.given:
            require(not inception, "--inception is not for a model of pairs")
            count = SAMPLES if n is None else n
            result = evaluate_pairs(pipeline, names[-1], given, count, report=report, **settings)
        else:
            result = evaluate(
                pipeline,
                names[-1],
                COUNT if n is None else n,
                inception=inception,
                likelihood_count=likelihood_count,
                report=report,
                **settings,
            )
    text = json.dumps(result.to_dict(), indent=2)
    if as_json:
        print(text)
    elif isinstance(result, PairEvaluation):
        _print_pairs(result)
    else:
        _print(result)
    scores = reserve_name(out / "scores.json")
    kind = "answers" if pipeline.spec.given else "nearest"
    sheet = out / f"{scores.stem.replace('scores', kind)}.png"
    try:
        write_file(sheet, to_png(result.sheet, result.about), overwrite=False)
        write_file(scores, f"{text}\n".encode())
    finally:
        if not scores.stat().st_size:
            scores.unlink()
    log.info(f"wrote {scores} and {sheet}")
