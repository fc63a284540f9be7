"""Where the C++ headers are."""

from __future__ import annotations

import hashlib
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[2]


def include_dir() -> str:
    """The folder to give a compiler with `-I`, for `#include "queues/consume.cuh"` and the like."""
    installed = _PACKAGE / "kernels"
    return str(installed if installed.is_dir() else _PACKAGE.parent / "kernels")


def headers_digest() -> str:
    root = Path(include_dir())
    digest = hashlib.sha256()
    for header in sorted([*root.rglob("*.cuh"), *root.rglob("*.hpp")]):
        digest.update(f"{header.relative_to(root)}\0".encode() + header.read_bytes())
    return digest.hexdigest()
