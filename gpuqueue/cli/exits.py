"""The exit statuses."""

from __future__ import annotations

import click

FAILED = 1
BAD_INPUT = 2
RESUMABLE = 75  # EX_TEMPFAIL, on which a batch script can requeue


class Exit(click.ClickException):
    """Ends a command with a message and an exit status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        vars(self)["exit_code"] = status  # click declares it for the class
