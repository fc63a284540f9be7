"""The options of every command that connects to a scheduler."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import click

from gpuqueue.cluster.processes.launcher import read_address
from gpuqueue.core.errors import GpuQueueError, InputError

if TYPE_CHECKING:
    from distributed import Client, Security

_PEM_FILE = click.Path(exists=True, dir_okay=False)
_OPTIONS = (
    click.option("--scheduler-file", metavar="F", help="The file in which the scheduler wrote its address."),
    click.option("--tls-ca-file", type=_PEM_FILE, help="The certificate that signs the cluster's own."),
    click.option("--tls-cert", type=_PEM_FILE, help="This process's certificate."),
    click.option("--tls-key", type=_PEM_FILE, help="Its private key, unless --tls-cert holds that too."),
    click.option(
        "--connect-timeout-s",
        type=click.FloatRange(0, 86_400, min_open=True),
        metavar="SECONDS",
        help="How long to wait for the scheduler and its file.  [default: 10; for a worker, 60]",
    ),
)
_CLIENT_TIMEOUT_S = 10.0


@dataclass(frozen=True)
class Connection:
    """Where a scheduler is, and how to connect to it."""

    address: str | None
    scheduler_file: str | None
    tls_ca_file: str | None
    tls_cert: str | None
    tls_key: str | None
    connect_timeout_s: float | None

    def __post_init__(self) -> None:
        if self.address is not None and self.scheduler_file is not None:
            raise click.UsageError("give the scheduler's address or --scheduler-file, not both")
        if self.address == "" or self.scheduler_file == "":  # as from a shell variable that was never set
            raise click.UsageError("the scheduler's address or file is empty")
        if self.tls_ca_file and self.address and "://" not in self.address:
            object.__setattr__(self, "address", f"tls://{self.address}")

    @property
    def has_scheduler(self) -> bool:
        return self.address is not None or self.scheduler_file is not None

    def require_scheduler(self) -> None:
        if not self.has_scheduler:
            raise click.UsageError("give the scheduler's ADDRESS, or --scheduler-file")

    def security(self) -> Security | None:
        """None leaves TLS to Dask's own configuration."""
        if not (self.tls_ca_file or self.tls_cert or self.tls_key):
            return None
        if not (self.tls_ca_file and self.tls_cert):
            raise click.UsageError("TLS needs both --tls-ca-file and --tls-cert")
        from distributed import Security

        files = {
            f"tls_{role}_{part}": path
            for role in ("client", "worker", "scheduler")
            for part, path in (("cert", self.tls_cert), ("key", self.tls_key))
        }
        security = Security(require_encryption=True, tls_ca_file=self.tls_ca_file, **files)
        try:
            security.get_connection_args("client")
        except OSError as error:
            raise InputError(
                f"the TLS files cannot be used ({error}); give PEM files, and the key of that certificate"
            ) from None
        return security

    def client(self) -> Client:
        from distributed import Client

        quiet_dask()
        timeout_s = self.connect_timeout_s or _CLIENT_TIMEOUT_S
        address, security = self.address or read_address(str(self.scheduler_file), timeout_s), self.security()
        try:
            return Client(address, security=security, timeout=timeout_s)
        except ValueError as error:
            raise InputError(
                f"{address!r} is not a scheduler's address ({error}); write tcp://HOST:PORT"
            ) from None
        except (OSError, RuntimeError, TypeError, AssertionError) as error:
            raise GpuQueueError(
                f"cannot connect to {address}: {error.__cause__ or error}. "
                "Check the address, that the scheduler runs, and the TLS settings"
            ) from None


def quiet_dask() -> None:
    """A client logs tracebacks of what the command reports in a line. Call it once Dask is imported."""
    for name in ("distributed", "distributed.client", "tornado.application"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def connection_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them and the command's own `address` as one `connection`."""

    @functools.wraps(command)
    def with_connection(**options: Any) -> None:
        connection = Connection(**{field.name: options.pop(field.name) for field in fields(Connection)})
        command(connection=connection, **options)

    return functools.reduce(lambda wrapped, option: option(wrapped), reversed(_OPTIONS), with_connection)
