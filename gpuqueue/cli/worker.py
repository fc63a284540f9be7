"""`gpuqueue worker`."""

from __future__ import annotations

import click

from gpuqueue.cli.connection import Connection, connection_options
from gpuqueue.core.options import DEVICES

_CONNECT_TIMEOUT_S = 60.0  # in a batch job, the scheduler starts at the same moment


@click.command()
@click.argument("address", required=False)
@click.option(
    "--workers", type=int, metavar="N", help="Another number of workers; they take the GPUs in turn."
)
@click.option("--device", type=click.Choice(DEVICES), default="auto", help="The device that they use.")
@click.option("--host", help="The address to listen on.  [default: the one that leads to the scheduler]")
@click.option("--interface", help="The network interface to listen on, such as ib0.")
@click.option("--local-directory", type=click.Path(file_okay=False), help="Where Dask keeps scratch files.")
@connection_options
def worker(
    connection: Connection,
    workers: int | None,
    device: str,
    host: str | None,
    interface: str | None,
    local_directory: str | None,
) -> None:
    """Join the scheduler at ADDRESS with one Dask worker for each visible GPU.

    With no GPU, it starts one CPU worker. Each runs under a Nanny, which restarts it if it dies.
    """
    connection.require_scheduler()
    from gpuqueue.cluster.processes.launcher import run_workers

    run_workers(
        connection.address,
        scheduler_file=connection.scheduler_file,
        security=connection.security(),
        host=host,
        interface=interface,
        workers=workers,
        device=device,
        death_timeout_s=connection.connect_timeout_s or _CONNECT_TIMEOUT_S,
        local_directory=local_directory,
    )
