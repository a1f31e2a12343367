"""Where a broker is, and how to log in to it."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn, Self
from urllib.parse import unquote, urlsplit

USERNAME_VARIABLE = "STREAMFORECAST_MQTT_USERNAME"
PASSWORD_VARIABLE = "STREAMFORECAST_MQTT_PASSWORD"

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
_OTHER_SPELLINGS = {"tcp": "mqtt", "ssl": "mqtts", "tls": "mqtts"}
OLD_PROTOCOL = "?version=3.1.1"


class BrokerError(ConnectionError):
    """Why there is no connection, in words for the user. `refused` means that waiting will not cure it."""

    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused


@dataclass(frozen=True)
class Broker:
    """Neither `str` nor `repr` shows the password."""

    scheme: str
    host: str
    port: int
    path: str = ""
    username: str | None = None
    password: bytes | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = field(default=None, repr=False)
    try_mqtt5: bool = True

    @classmethod
    def from_url(
        cls,
        url: str,
        *,
        username: str | None = None,
        password_file: str | Path | None = None,
        ca_file: str | Path | None = None,
        cert_file: str | Path | None = None,
        key_file: str | Path | None = None,
    ) -> Self:
        """Read `mqtt://[USER@]HOST[:PORT]`, or mqtts, ws or wss. Raises ValueError with the cause and the cure.

        A URL that ends in `?version=3.1.1` skips the attempt at MQTT 5.
        """
        scheme, url_user, host, port, path = _split(url.strip().removesuffix(OLD_PROTOCOL))
        secure = scheme in ("mqtts", "wss")
        if not secure and (ca_file or cert_file or key_file):
            raise ValueError(f"certificates are given, but {scheme}:// is not encrypted; use {scheme}s://")
        username = username or url_user or os.environ.get(USERNAME_VARIABLE) or None
        password = _read_password(password_file)
        if password and not username:
            raise ValueError(f"the broker's password needs a user name: write {scheme}://USER@{host}")
        tls = _tls_context(ca_file, cert_file, key_file) if secure else None
        return cls(scheme, host, port, path, username, password, tls, OLD_PROTOCOL not in url)

    @property
    def websockets(self) -> bool:
        return self.scheme in ("ws", "wss")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}{self.path}{'' if self.try_mqtt5 else OLD_PROTOCOL}"


def _split(url: str) -> tuple[str, str, str, int, str]:
    """The errors never quote the URL, which may hold a secret."""
    url = url if "://" in url else f"mqtt://{url}"
    if ":" in url.partition("://")[2].rpartition("@")[0]:
        raise ValueError(
            f"a password in the broker's URL is visible to other users; set {PASSWORD_VARIABLE} or use a password file"
        )
    try:
        parts = urlsplit(url)
        scheme = _OTHER_SPELLINGS.get(parts.scheme, parts.scheme)
        host, port = parts.hostname or "", parts.port or _DEFAULT_PORTS[scheme]
        valid = scheme in _DEFAULT_PORTS and host.encode("idna") and parts.port != 0
    except (ValueError, KeyError):
        valid = False
    if not valid:
        raise ValueError("a broker's URL looks like mqtt://HOST:1883, and begins with mqtt, mqtts, ws or wss")
    websockets = scheme in ("ws", "wss")
    if parts.query or parts.fragment or (parts.path.strip("/") and not websockets):
        raise ValueError("a broker's URL ends at its port, or its WebSocket path; give topic filters apart from it")
    return scheme, unquote(parts.username or ""), host, port, parts.path if websockets else ""


def _read_password(path: str | Path | None) -> bytes | None:
    if path is None:
        return os.fsencode(os.environ.get(PASSWORD_VARIABLE, "")) or None
    try:
        password = Path(path).expanduser().read_text(encoding="utf-8-sig").strip("\r\n")
    except OSError as error:
        raise ValueError(f"cannot read the password file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"the password file {path} is not UTF-8 text") from None
    if not password or "\n" in password:
        raise ValueError(f"the password file {path} must hold one line: the password")
    return password.encode()


def _tls_context(
    ca_file: str | Path | None, cert_file: str | Path | None, key_file: str | Path | None
) -> ssl.SSLContext:
    def refuse_passphrase() -> NoReturn:  # OpenSSL would otherwise wait for one at the terminal.
        raise ValueError(f"the key in {key_file or cert_file} has a passphrase; remove it with `openssl pkey`")

    if key_file and not cert_file:
        raise ValueError("a client key is given without its certificate")
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ValueError(f"cannot read PEM certificates from the CA file {ca_file}: {error.strerror}") from None
    # Python 3.13 made this the default. It refuses the home-made CAs of most brokers, for want of optional fields.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cert_file:
        try:
            context.load_cert_chain(cert_file, key_file, password=refuse_passphrase)
        except OSError as error:
            raise ValueError(
                f"cannot use the client certificate {cert_file} with the key in {key_file or cert_file}: "
                f"{error.strerror}"
            ) from None
    return context
