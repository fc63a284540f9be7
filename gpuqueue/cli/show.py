"""`gpuqueue show`."""

from __future__ import annotations

import click

from gpuqueue.cli.unit_file import load_unit
from gpuqueue.cli.values import parse_constants, set_option
from gpuqueue.core.options import KINDS
from gpuqueue.engine.gpu.source import kernel_source
from gpuqueue.streams.columns.binding import ColumnRequest
from gpuqueue.units.prepare import layouts_of


@click.command()
@click.argument("target", metavar="FILE.py:NAME")
@click.option("--kind", type=click.Choice(KINDS), default="auto", help="The queue. auto shows threads.")
@set_option
def show(target: str, kind: str, settings: tuple[str, ...]) -> None:
    """Print the CUDA C++ that would run.

    It is complete but for the shipped headers. A parameter is taken for a column unless it has a default
    or a --set.
    """
    unit = load_unit(target)
    constants = parse_constants(settings, unit.parameters)
    columns = frozenset(part.name for part in ColumnRequest(unit.parameters, constants).needed_parameters)
    program = unit.program(columns, layouts=layouts_of(unit.parameters, constants))
    click.echo(kernel_source(program, kind), nl=False)
