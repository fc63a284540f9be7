"""Says which job a checkpoint folder belongs to, and refuses any other."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gpuqueue.cluster.storage.folder_lock import LOCK_NAME
from gpuqueue.cluster.storage.shared_folder import refresh
from gpuqueue.core.errors import InputError
from gpuqueue.units.item_limits import ItemLimits
from gpuqueue.units.work import Work

T = TypeVar("T")

MANIFEST_NAME = "manifest.json"
FORMAT_VERSION = 2  # in format 1, every part holds its own tallies
_NO_SIGN_OF_USE = {LOCK_NAME, "lock", "owner", "lost+found"}  # the lock of format 1 is `lock` and `owner`
_LABELS = {"rows": "kind of result (one has an output, and the other has none)"}


def job_identity(work: Work, input_fingerprint: str, has_output: bool) -> dict[str, Any]:
    """All that the answers depend on."""
    return {
        "unit": work.program.identity,
        "seed": work.options.seed,
        "max_steps": work.options.max_steps,
        "input": input_fingerprint,
        "rows": "parquet" if has_output and work.program.outputs else "npz",
        "constants": {name: _digest(value) for name, value in work.constants.items()},
        **({"first_index": work.options.first_index} if work.options.first_index else {}),
        **(asdict(work.program.limits) if work.program.limits != ItemLimits() else {}),
    }


def stored_seed(folder: Path) -> int | None:
    return _stored(folder, "seed", int)


def stored_input(folder: Path) -> str | None:
    """The fingerprint of the checkpoint's input."""
    return _stored(folder, "input", str)


def _stored(folder: Path, name: str, kind: Callable[[Any], T]) -> T | None:
    """None for a new checkpoint, and for a damaged one, which `check_manifest` then refuses."""
    if MANIFEST_NAME in _names_in(folder):
        with suppress(OSError, ValueError, KeyError, TypeError):
            return kind(json.loads((folder / MANIFEST_NAME).read_bytes())["job"][name])
    return None


def _digest(value: Any) -> str:
    array = np.ascontiguousarray(value)
    digest = hashlib.sha256(repr((array.dtype.str, array.shape)).encode())
    digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def encode_manifest(identity: Mapping[str, Any]) -> bytes:
    return json.dumps({"version": FORMAT_VERSION, "job": identity}, indent=2).encode()


def check_manifest(folder: Path, identity: Mapping[str, Any]) -> int | None:
    """The checkpoint's format, or None for an unused folder. Refuses any but this job's."""
    path, names = folder / MANIFEST_NAME, _names_in(folder)
    if MANIFEST_NAME not in names:
        if strangers := {name for name in names if not name.endswith(".tmp")} - _NO_SIGN_OF_USE:
            raise InputError(
                f"the folder {folder} holds {min(strangers)!r} but no manifest.json, so it is not a "
                "checkpoint; give a new or empty folder"
            )
        return None
    try:
        manifest = json.loads(path.read_bytes())
        version = manifest["version"]
        is_known = version in range(1, FORMAT_VERSION + 1)
        differences = _differences(manifest["job"], identity) if is_known else []
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} cannot be read ({error!r}), so nothing says whose parts these are; "
            "remove the folder to start over"
        ) from None
    if not is_known:
        raise InputError(
            f"the checkpoint {folder} has format {version!r}, and this gpuqueue reads formats up to "
            f"{FORMAT_VERSION}; resume it with the gpuqueue that wrote it"
        )
    if differences:
        raise InputError(
            f"the checkpoint {folder} was written for another {', '.join(differences)}; "
            "run the job as it was, or give a new checkpoint folder"
        )
    return version


def _names_in(folder: Path) -> list[str]:
    """Listed, since NFS would remember a manifest that was asked for by name as missing."""
    refresh(folder)
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []
    except NotADirectoryError:
        raise InputError(f"the checkpoint {folder} is a file, or lies in one; name a folder") from None
    except OSError as error:
        raise InputError(f"cannot read the checkpoint {folder}: {error.strerror}; give another") from None


def _differences(stored: Mapping[str, Any], identity: Mapping[str, Any]) -> list[str]:
    found = [_LABELS.get(name, name) for name in ("unit", "input", "rows") if stored[name] != identity[name]]
    for name in ("seed", "max_steps"):
        if stored[name] != identity[name]:
            found.append(f"{name} ({stored[name]}, not {identity[name]})")
    for name, default in {"first_index": 0, **asdict(ItemLimits())}.items():
        if stored.get(name, default) != identity.get(name, default):
            found.append(f"{name} ({stored.get(name, default)}, not {identity.get(name, default)})")
    before, now = stored["constants"], identity["constants"]
    return found + [
        f"constant {name!r}" for name in sorted({*before, *now}) if before.get(name) != now.get(name)
    ]
