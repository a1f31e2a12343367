"""How a command ends: one line that names the cause and the cure, and an exit status."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

INTERRUPTED = 130  # what a shell reports after Ctrl-C
_WRONG_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)


class Mistake(click.ClickException):
    """Bad usage or bad input."""

    exit_code = 2


class Failure(click.ClickException):
    """Any other failure, such as a broker that does not answer."""

    exit_code = 1


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn what a command raises into a line and a status. The packages raise ValueError for bad input."""
    try:
        yield
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        cure = f" See `{error.ctx.command_path} --help`." if error.ctx else ""
        raise Mistake(f"{_one_line(error.format_message()).rstrip('.')}.{cure}".replace("?.", "?")) from error
    except ValueError as error:
        raise Mistake(_one_line(str(error))) from error
    except BrokenPipeError:
        # Python flushes standard output once more as it exits, and would complain there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise click.exceptions.Exit(0) from None
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        raise (Mistake if isinstance(error, _WRONG_PATH) else Failure)(_one_line(message)) from error
    except MemoryError:
        raise Failure(
            "there is not enough memory for this model: take fewer channels with --channel, "
            "or give a shorter --horizon or a smaller --window"
        ) from None
    except KeyboardInterrupt:
        raise click.exceptions.Exit(INTERRUPTED) from None


def _one_line(message: str) -> str:
    return " ".join(message.split())
