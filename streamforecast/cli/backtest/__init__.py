"""`streamforecast backtest`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamforecast.cli._errors import Mistake
from streamforecast.cli._options import file_options, fleet_options, model_options

if TYPE_CHECKING:
    from streamforecast_connectors.files import FileOptions


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--report", metavar="OUT.html", help="Write a page of charts, which needs no network.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON: an object for one file, a list for several.")
@click.option("--steps", "every_step", is_flag=True, help="Print every score for every channel and step ahead.")
@click.option("--warm-up", type=click.IntRange(0), default=0, metavar="ROWS", help="Learn this many rows unscored.")
@model_options
@file_options
@fleet_options
def backtest(
    files: tuple[str, ...],
    report: str | None,
    as_json: bool,
    every_step: bool,
    warm_up: int,
    settings: dict[str, Any],
    options: "FileOptions",
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Say how well recordings can be forecast.

    Each FILE is forecast row by row from cold, and every forecast is scored against what came next.
    """
    import json

    from streamforecast.cli._terminal import print_notes, printable, with_progress
    from streamforecast.cli.backtest.text import as_text, comparison
    from streamforecast.report.files import FileBacktest, distinct_names, run_on_workers
    from streamforecast.report.page import Charted, write_page

    if workers and scheduler:
        raise Mistake("--workers starts local processes and --scheduler uses a cluster's: give only one")
    if report:
        _check_report(Path(report), files)
    job, names = FileBacktest(options, settings, warm_up, len(files) if report else 0), distinct_names(files)
    done: list[Charted] = []
    failed: list[tuple[str, str]] = []
    here = (job.run(file, with_progress) for file in files)
    outcomes = run_on_workers(job, files, workers, scheduler) if workers or scheduler else here
    for file, outcome in zip(files, outcomes, strict=True):
        if isinstance(outcome, Exception):
            if len(files) == 1:
                raise outcome
            failed.append((file, cause := getattr(outcome, "strerror", None) or str(outcome)))
            click.echo(printable(f"Error: {file}: {cause}"), err=True)
            continue
        summary = outcome.summary
        summary["name"] = names.get(file, summary["name"])
        if not as_json:
            click.echo("\n" * bool(done) + as_text(summary, every_step))
        print_notes(f"{file}: {note}" if len(files) > 1 else note for note in summary["warnings"])
        done.append(outcome)
    summaries = [summary for summary, _ in done]
    if as_json:
        click.echo(json.dumps(summaries if len(files) > 1 else summaries[0], indent=2, allow_nan=False))
    elif len(done) > 1:
        click.echo("\n" + comparison(summaries))
    if report and done:
        write_page(report, done, failed)
        click.echo(f"Wrote {report}", err=True)
    if failed:
        raise Mistake(f"{len(failed)} of {len(files)} files could not be backtested")


def _check_report(report: Path, files: tuple[str, ...]) -> None:
    """Before the work, which may take minutes."""
    from streamforecast.report.assets import plotly_script

    plotly_script()
    if report.exists() and any(Path(file).exists() and report.samefile(file) for file in files):
        raise Mistake(f"--report {report} would overwrite the recording: choose another name")
    if report.is_file() and report.suffix.lower() not in (".html", ".htm"):  # As after `--report *.csv`.
        raise Mistake(f"--report {report} would overwrite a file that is no page: give a name that ends in .html")
    if report.is_dir() or not report.parent.is_dir():
        raise Mistake(f"--report {report}: name a file in a folder that exists")
