"""The `gpuqueue` command."""

from __future__ import annotations

import functools
import io
import sys
import warnings
from typing import Any

import click

from gpuqueue import __version__
from gpuqueue.cli.doctor import doctor
from gpuqueue.cli.exits import BAD_INPUT, FAILED, Exit
from gpuqueue.cli.run import run
from gpuqueue.cli.show import show
from gpuqueue.cli.status import status
from gpuqueue.cli.worker import worker
from gpuqueue.core.errors import GpuQueueError, InputError, TranslationError
from gpuqueue.streams.stores.address import hide_credentials, is_remote


class _Commands(click.Group):
    """Turns the errors that a user can mend into a message and an exit status."""

    def invoke(self, context: click.Context) -> Any:
        addresses = list(filter(is_remote, context.args))
        try:
            return self._invoke(context)
        except click.ClickException as error:  # it may quote an address that was given in the wrong place
            vars(error)["message"] = functools.reduce(hide_credentials, addresses, error.message)
            raise

    def _invoke(self, context: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(context)
        except (InputError, TranslationError) as error:
            raise Exit(str(error), BAD_INPUT) from None
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough
        except (GpuQueueError, OSError) as error:
            raise Exit(str(error), FAILED) from None
        except MemoryError as error:
            raise Exit(f"this machine is out of memory ({error}); use smaller arrays", FAILED) from None


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    click.echo(f"Warning: {message}", err=True)


@click.group(
    cls=_Commands,
    commands=[run, show, worker, status, doctor],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="gpuqueue")
def main() -> None:
    """Run plain Python functions on persistent GPU threads, across a Dask cluster."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a batch job's locale may be ASCII
