"""The options of the commands that can spread their work with Dask."""

import click

from streamforecast.cli._options import Command


def fleet_options(command: Command) -> Command:
    """Passes `workers` and `scheduler`, each None unless given."""
    workers = click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="Use N local processes.")
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="Use the workers of a Dask cluster.")
    return workers(scheduler(command))
