"""The errors that gpuqueue raises. All survive pickling, since Dask sends them between processes."""

from __future__ import annotations

from typing import Any


class GpuQueueError(Exception):
    """The base of every error that gpuqueue raises."""


class InputError(GpuQueueError, ValueError):
    """An argument, option, column or file breaks a rule. The message gives the remedy."""


class OutputError(GpuQueueError):
    """The output could not be written, as on a full disk."""


class TranslationError(GpuQueueError):
    """A unit uses Python that cannot be compiled.

    `callers` holds the file, line and text of each call that led there, from the innermost out.
    `others` holds the unit's further refusals.
    """

    def __init__(
        self,
        reason: str,
        path: str,
        line: int,
        column: int = 0,
        source_line: str = "",
        callers: tuple[tuple[str, int, str], ...] = (),
        others: tuple[TranslationError, ...] = (),
    ) -> None:
        super().__init__(reason, path, line, column, source_line, callers, others)
        self.reason = reason
        self.path = path
        self.line = line
        self.column = column
        self.source_line = source_line
        self.callers = callers
        self.others = others

    def but(self, **changes: Any) -> TranslationError:
        return TranslationError(**vars(self) | changes)

    def __str__(self) -> str:
        lines = [f"{self.path}:{self.line}: {self.reason}"]
        if code := self.source_line.strip():
            indent = len(self.source_line) - len(self.source_line.lstrip())
            lines += [f"    {code}", f"    {' ' * max(self.column - indent, 0)}^"]
        lines += [f"  called from {path}:{line}: {text.strip()}" for path, line, text in self.callers]
        return "\n".join([*lines, *map(str, self.others)])


class ItemError(GpuQueueError):
    """One item failed. `index` is its place in the stream; `message` names the cause and the user's line."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(index, message)
        self.index = index
        self.message = message

    def __str__(self) -> str:
        return f"item {self.index} failed: {self.message}"


class CompileError(GpuQueueError):
    """The C++ compiler refused a unit. The message holds the compiler's log."""


class DeviceError(GpuQueueError):
    """A device is missing, or cannot do what was asked."""


class DeviceMemoryError(DeviceError):
    """The work does not fit in the device's memory. The device is still usable."""


class DeviceFaultError(DeviceError):
    """A kernel ruined this process's CUDA context. Only a new process can use the GPU again."""


class HardwareFaultError(DeviceFaultError):
    """The GPU or its link failed and ruined the CUDA context, through no fault of the unit."""


class StoppedError(GpuQueueError):
    """The work was stopped on request before it was done."""
