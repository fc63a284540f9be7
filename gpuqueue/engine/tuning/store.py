"""Remembers the tuner's choices between processes, beside the compiled code."""

from __future__ import annotations

import json
from dataclasses import asdict

from gpuqueue.core.options import QueueOptions
from gpuqueue.engine.native.cache import cache_path, write_atomically
from gpuqueue.engine.tuning.cost_model import Character
from gpuqueue.engine.tuning.schedule import Schedule
from gpuqueue.engine.tuning.tuner import Choice
from gpuqueue.units.program import Program

_FORMAT_VERSION = 3  # part of the file's name, so that another version tunes afresh


class TuningStore:
    """The file that holds the choice for one unit, set of options and GPU model."""

    def __init__(self, program: Program, options: QueueOptions, gpu_name: str) -> None:
        key = (
            _FORMAT_VERSION,
            program.fingerprint,
            gpu_name,
            options.kind,
            options.capacity,
            options.min_utilization,
        )
        self._path = cache_path([repr(key)], ".json")

    def load(self) -> Choice | None:
        if not self._path.exists():
            return None
        fields = json.loads(self._path.read_bytes())
        return Choice(Schedule(**fields.pop("schedule")), Character(**fields.pop("character")), **fields)

    def save(self, choice: Choice) -> None:
        write_atomically(self._path, lambda draft: draft.write_text(json.dumps(asdict(choice))))
