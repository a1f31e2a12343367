"""The command line.

A command is a file or folder of this package that holds a click command of its own name, or called `command`. Files
whose names begin with an underscore are shared. `--help` imports every command, so heavy imports go in its body.
"""

import logging
import pkgutil
from functools import partial
from importlib import import_module
from typing import Any

import click

from streamforecast.cli._errors import plain_errors


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = (
            getattr(module := import_module(f"{__name__}.{cmd_name}"), cmd_name, None) or module.command
        )
        return command

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with plain_errors():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with plain_errors():
            return super().invoke(ctx)


@click.group("streamforecast", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamforecast")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Forecast sensor feeds, live or from a recording, with no training and no tuning."""
    handler = logging.StreamHandler()
    for name in ("streamforecast", "streamforecast_connectors"):
        logger = logging.getLogger(name)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        ctx.call_on_close(partial(logger.removeHandler, handler))
