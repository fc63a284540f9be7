"""`gpuqueue status`."""

from __future__ import annotations

import click

from gpuqueue.cli.connection import Connection, connection_options


@click.command()
@click.argument("address", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print versioned JSON in place of tables.")
@connection_options
def status(connection: Connection, as_json: bool) -> None:
    """Show the jobs and GPUs of the scheduler at ADDRESS."""
    connection.require_scheduler()
    from gpuqueue.monitor.state.fetch import fetch_status
    from gpuqueue.monitor.terminal.status import print_status, status_json

    with connection.client() as client:
        cluster = fetch_status(client)
    if as_json:
        click.echo(status_json(cluster), nl=False)
    else:
        print_status(cluster)
