"""Addresses such as s3://bucket/folder, which may hold credentials that no message may show."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

from gpuqueue.core.errors import InputError

# A password may hold any character, so it runs to the last @.
_USER = re.compile(r"(?<=://)[^/?:]*(?::(?!:).*)?@", re.DOTALL)
# What pathlib leaves of an address: it turns // into /.
_COLLAPSED = re.compile(r"(s3a?|gcs|gs|az|abfss?|adl|hdfs|https?|s?ftp|ssh):/(?!/)")
_OPEN_SETTINGS = ("region", "scheme", "endpoint_override")
_SHORTEST_SECRET = 4  # hiding every "1" or "yes" would garble a message


def is_remote(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and "://" in str(path) and not str(path).startswith("file://")


def local_path(path: str | os.PathLike[str]) -> Path:
    """Refuses an address, which would otherwise name a local folder, credentials and all."""
    text = os.fspath(path)
    if collapsed := _COLLAPSED.match(text):
        shown = without_credentials(text.replace(":/", "://", 1))
        raise InputError(
            f"{shown} was given with one slash after {collapsed[1]}:, as pathlib.Path writes it; "
            "give an address as a string with both, or a local path as ./NAME"
        )
    if is_remote(text):
        raise InputError(
            f"{without_credentials(text)} is not a local path, and only Parquet inputs and folder outputs "
            "may be addresses; name a file on this machine"
        )
    return Path(unquote(text.removeprefix("file://")) if text.startswith("file://") else text).expanduser()


def without_credentials(address: object) -> str:
    """The address less its user, its password and its query."""
    return _USER.sub("", str(address)).partition("?")[0]


def as_uri(address: str) -> str:
    """The address with what a URI forbids escaped, such as a space in a name or a slash in a password."""
    address = _USER.sub(lambda user: quote(user[0].removesuffix("@"), safe="%:") + "@", address)
    return quote(address, safe="%/:?=&@+[]")


def hide_credentials(text: str, address: str) -> str:
    """`text`, such as a library's error, less whatever of `address` may be secret."""
    return _hide(_hide(text, address), as_uri(address))


def _hide(text: str, address: str) -> str:
    users = [user.removesuffix("@") for user in _USER.findall(address)]
    settings = [setting.partition("=") for setting in _USER.sub("", address).partition("?")[2].split("&")]
    secrets = {word for user in users for word in user.split(":", 1)}
    secrets |= {value or name for name, _, value in settings if name not in _OPEN_SETTINGS}
    text = text.replace(address, without_credentials(address))
    for secret in sorted({*secrets, *map(unquote, secrets)}, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text
