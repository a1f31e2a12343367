"""What to tell a user who lacks an optional part."""

import shlex
import sys
from importlib.metadata import requires
from importlib.util import find_spec


def require_extra(extra: str) -> None:
    """Raises ValueError with the command that installs what `extra` lacks.

    The command names the packages themselves and this very Python, so it needs no clone and no active environment.
    """
    wanted = [line.partition(";")[0] for line in requires("streamforecast") or () if f"extra == '{extra}'" in line]
    if missing := [requirement for requirement in wanted if find_spec(requirement.partition(">=")[0]) is None]:
        command = shlex.join([sys.executable, "-m", "pip", "install", *missing])
        raise ValueError(f"the extra {extra!r} is not installed: run `{command}`")
