"""`gpuqueue run`."""

from __future__ import annotations

import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpuqueue.cli.connection import Connection, connection_options, quiet_dask
from gpuqueue.cli.exits import FAILED, RESUMABLE, Exit
from gpuqueue.cli.refusals import check_checkpoint, check_options, check_side_files, output_paths
from gpuqueue.cli.summary import summary
from gpuqueue.cli.unit_file import load_unit, unit_path
from gpuqueue.cli.values import parse_constants, parse_grid, seed_number, set_option, whole_number
from gpuqueue.core.atomic_file import write_whole_text
from gpuqueue.core.errors import GpuQueueError, ItemError, StoppedError
from gpuqueue.core.figures import one_line
from gpuqueue.core.options import DEVICES, ERROR_MODES, KINDS, QueueOptions, RunOptions
from gpuqueue.core.result import Result
from gpuqueue.streams.csv.options import CsvFile
from gpuqueue.streams.open import open_stream
from gpuqueue.streams.stores.address import local_path
from gpuqueue.units.prepare import prepare

if TYPE_CHECKING:
    from distributed import Future

    from gpuqueue.service import Service

_STOP_WAIT_S = 20.0  # Slurm and Kubernetes send SIGKILL 30 s after SIGTERM
_CSV_OPTIONS = ("delimiter", "decimal", "encoding", "header_line", "quotes")
_LIMITS = ("max_depth", "max_list_length")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@click.command()
@click.argument("target", metavar="FILE.py:NAME")
@click.argument("input_path", metavar="[INPUT]", required=False)
@click.option("--count", type=whole_number, metavar="N", help="Run N items that have no columns.")
@click.option(
    "--grid",
    "axes",
    multiple=True,
    metavar="NAME=VALUES",
    help="An axis of a grid of items: 1,2,5, or FIRST:LAST:COUNT, or a .npy file.",
)
@click.option("-o", "--output", metavar="OUTPUT", help="A .csv, .parquet or .npy file, or a folder of parts.")
@click.option("--overwrite", is_flag=True, help="Replace an existing output.")
@set_option
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy this input column into the output.")
@click.option("--checkpoint", metavar="DIR", help="Save finished ranges here, and resume from them.")
@click.option("--stats", "stats_path", metavar="F.json", help="Write the job's figures as JSON.")
@click.option("--report", "report_path", metavar="F.html", help="Write the job's plots as one offline page.")
@click.option(
    "--seed",
    type=seed_number,
    default=0,
    metavar="N",
    help="The key of random numbers, or `random` to pick one.  [default: 0]",
)
@click.option(
    "--first-index", type=whole_number, default=0, metavar="N", help="The first item's index.  [default: 0]"
)
@click.option("--max-steps", type=whole_number, metavar="N", help="Fail an item after N loop iterations.")
@click.option("--max-depth", type=whole_number, metavar="N", help="Fail an item that recurses deeper.")
@click.option("--max-list-length", type=whole_number, metavar="N", help="Fail an item with a longer list.")
@click.option("--on-error", type=click.Choice(ERROR_MODES), default="raise", help="What a failed item does.")
@click.option("--kind", type=click.Choice(KINDS), default="auto", help="The queue.")
@click.option("--device", type=click.Choice(DEVICES), default="auto", help="Where the items run.")
@click.option(
    "--capacity", type=whole_number, metavar="N", help="The most items that run at once on a device."
)
@click.option(
    "--min-utilization", type=float, metavar="SHARE", help="Refill a warp below this share of lanes."
)
@click.option("--timeout-s", "--timeout", type=float, metavar="SECONDS", help="Stop the job after this time.")
@click.option("--priority", type=int, default=0, metavar="N", help="A higher one goes first.  [default: 0]")
@click.option("--delimiter", metavar="CHARACTER", help="CSV: what separates fields; or tab, or space.")
@click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark.")
@click.option("--encoding", metavar="NAME", help="CSV: such as cp1252 or utf-16.  [default: utf-8]")
@click.option("--header-line", type=int, metavar="N", help="CSV: the line that names the columns, from 1.")
@click.option("--no-quotes", "quotes", flag_value=False, default=None, help="CSV: quotes are ordinary text.")
@click.option("--workers", type=int, metavar="N", help="The size of a local cluster.  [default: one a GPU]")
@click.option("--scheduler", "address", metavar="ADDRESS", help="Use this cluster, not a local one.")
@connection_options
def run(
    target: str,
    input_path: str | None,
    count: int | None,
    axes: tuple[str, ...],
    settings: tuple[str, ...],
    stats_path: str | None,
    report_path: str | None,
    workers: int | None,
    connection: Connection,
    **options: Any,
) -> None:
    """Run a function on each row of INPUT, on --count items, or on each point of a --grid.

    INPUT is a CSV, Parquet or NPY file, or a folder of Parquet parts. The exit status is 0 for done, 1 for a
    failed job, 2 for bad usage or input, and 75 for stopped but resumable.
    """
    stream = _stream(input_path, count, axes, {name: options.pop(name) for name in _CSV_OPTIONS})
    stats_path, report_path = (path and str(local_path(path)) for path in (stats_path, report_path))
    if workers is not None and connection.has_scheduler:
        raise click.UsageError("--workers sizes a local cluster; leave it out with a scheduler")
    if options["keep"] and options["output"] is None:
        raise click.UsageError("--keep copies columns into an output; add -o OUTPUT")
    QueueOptions(options["kind"], options["device"], options["capacity"], options["min_utilization"])
    run_options = RunOptions(
        options["seed"] or 0, options["max_steps"], options["on_error"], options["first_index"]
    )

    with _stoppable(options["checkpoint"]), ExitStack() as stack:
        # The unit, the input, the output and the checkpoint are checked before a cluster starts.
        check_options(options["timeout_s"], options["priority"], options["checkpoint"])
        unit = load_unit(target, **{name: options.pop(name) for name in _LIMITS})
        constants = parse_constants(settings, unit.parameters)
        stream = parse_grid(axes, unit.parameters) if axes else stream
        source = stack.enter_context(open_stream(stream, unit.parameters, constants, keep=options["keep"]))
        run_options.check_count(source.count)
        work = prepare(unit, source.column_names, constants, run_options, source.quotients)
        outputs = output_paths(options["output"], options["overwrite"], work, source)
        check_side_files([stats_path, report_path], [unit_path(target), source.path, *outputs])
        check_checkpoint(unit, source, constants, run_options, options)

        service = _start_service(stack, connection, workers, options["device"])
        future = service.submit(unit, source, constants=constants, **options)
        try:
            result = _follow(service, future)
        except GpuQueueError:
            with suppress(GpuQueueError, OSError):  # the job's own error matters more
                _write_report(future, report_path)
            raise
        written = [path for path in reversed(outputs) if path.exists()]
        _write_report(future, report_path)
        _write_stats(result, stats_path)
        written += [Path(path).absolute() for path in (stats_path, report_path) if path is not None]
        if options["seed"] is None:
            click.echo(f"Seed: {result.seed}\n")
        has_rows = options["output"] is None and (work.outputs or work.program.yields)
        click.echo(summary(result, [column.name for column in work.outputs] if has_rows else None, written))


def _stream(
    input_path: str | None, count: int | None, axes: Sequence[str], csv_options: dict[str, Any]
) -> Any:
    """None for a grid, whose values are read once the unit's parameters are known."""
    if (input_path is not None) + (count is not None) + bool(axes) != 1:
        raise click.UsageError("give either an INPUT file or --count N, or else --grid NAME=VALUES")
    given = {name: value for name, value in csv_options.items() if value is not None}
    if not given:
        return count if input_path is None else input_path
    if input_path is None:
        option = min(given).replace("quotes", "no_quotes").replace("_", "-")
        raise click.UsageError(f"--{option} describes a CSV file, but there is no INPUT")
    if "delimiter" in given:
        given["delimiter"] = _DELIMITER_NAMES.get(given["delimiter"], given["delimiter"])
    return CsvFile(input_path, **given)


def _start_service(stack: ExitStack, connection: Connection, workers: int | None, device: str) -> Service:
    from gpuqueue.engine.devices import open_engine
    from gpuqueue.service import Service

    if connection.has_scheduler:
        service = Service(stack.enter_context(connection.client()))
    else:
        if device == "cpu":
            open_engine(device)  # refuses a machine that has no compiler
        service = Service(workers=workers, device=device, security=connection.security())
        quiet_dask()
    stack.enter_context(service)
    click.echo(f"Dashboard: {service.dashboard_link}", err=True)
    return service


@contextmanager
def _stoppable(checkpoint: str | None) -> Iterator[None]:
    """Makes SIGTERM act as Ctrl-C, and gives each way of stopping its exit status."""
    numbers = (signal.SIGINT, signal.SIGTERM)
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    except (KeyboardInterrupt, StoppedError) as error:
        reason = str(error) or "the job was stopped by a signal"
        if checkpoint is None:
            raise Exit(
                f"{reason}. Nothing was saved; with --checkpoint DIR, a job can resume", FAILED
            ) from None
        raise Exit(f"{reason}. Run the same command to resume from {checkpoint}", RESUMABLE) from None
    except ItemError as error:
        raise Exit(f"{error}\nCorrect that item, or go on without it with --on-error skip", FAILED) from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _follow(service: Service, future: Future[Result]) -> Result:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    from gpuqueue.cluster.client.future import SCHEDULER_LOST, SchedulerLostError

    try:
        from gpuqueue.monitor.terminal.progress import progress  # slow enough for a signal to come meanwhile

        progress(future)
        return future.result()
    except KeyboardInterrupt:
        click.echo("Stopping the job...", err=True)
        # A batch system signals the scheduler and the workers too, so they may never answer.
        with suppress(Exception):
            service.stop(future)
            return future.result(_STOP_WAIT_S)
        raise
    except SchedulerLostError:
        raise StoppedError(SCHEDULER_LOST) from None
    except (CancelledError, KilledWorker) as error:
        raise StoppedError(f"the cluster cancelled or lost the job ({one_line(str(error), 300)})") from None


def _write_report(future: Future[Result], path: str | None) -> None:
    if path is not None:
        from gpuqueue.monitor.page.report import write_report

        write_report(future, path)


def _write_stats(result: Result, path: str | None) -> None:
    if path is not None:
        from gpuqueue.monitor.terminal.stats_json import stats_json

        write_whole_text(path, stats_json(result.stats))
