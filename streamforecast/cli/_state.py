"""How the commands that work on a daemon's state folder find it."""

from functools import wraps
from pathlib import Path
from typing import Any

import click

from streamforecast.cli._options import Command


def state_options(command: Command) -> Command:
    """Passes `state_dir`: the one given, or that of the config, or the default."""

    @click.option("--state-dir", metavar="DIR", help="The daemon's state folder.  [default: your state folder]")
    @click.option("--config", metavar="FILE", help="The daemon's config, to find its state folder.")
    @wraps(command)
    def find(state_dir: str | None, config: str | None, **values: Any) -> Any:
        from streamforecast.daemon.config import load_config

        return command(state_dir=Path(state_dir).expanduser() if state_dir else load_config(config).state_dir, **values)

    return find
