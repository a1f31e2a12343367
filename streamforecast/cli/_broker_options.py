"""The options for logging in to a broker."""

import functools
from collections.abc import Callable
from typing import Any

import click

_FILE = click.Path(exists=True, dir_okay=False)
_OPTIONS = {
    "username": (str, "The user name at the broker."),
    "password_file": (_FILE, "A file that holds the password. Or set STREAMFORECAST_MQTT_PASSWORD."),
    "ca_file": (_FILE, "The certificate of the authority that signed the broker's. Default: the system's."),
    "cert_file": (_FILE, "A client certificate."),
    "key_file": (_FILE, "The client certificate's key."),
}


def login_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes those given as `login`: keyword arguments for `Broker.from_url`."""

    @functools.wraps(command)
    def with_login(*arguments: Any, **options: Any) -> None:
        login = {name: value for name in _OPTIONS if (value := options.pop(name))}
        command(*arguments, login=login, **options)

    for name, (kind, description) in reversed(_OPTIONS.items()):
        click.option(f"--{name.replace('_', '-')}", type=kind, help=description)(with_login)
    return with_login
