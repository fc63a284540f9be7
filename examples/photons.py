"""Runs an MCML input file: light in layered tissue, with absorption, reflectance and transmittance grids.

    python examples/photons.py examples/skin.mci --photons 1e7 -o skin.json --plot skin.png

photons_files.py reads the file, and photons_transport.py holds the physics.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np
from photons_files import MAX_PHOTONS, MciError, read_mci
from photons_transport import simulate

import gpuqueue

FORMAT_VERSION = 1
TOTALS = ("specular", "diffuse_reflectance", "absorbed", "transmittance")


@contextmanager
def consumer(device: str, scheduler: str | None) -> Iterator[Callable[..., gpuqueue.Result]]:
    if scheduler is None:
        yield gpuqueue.WorkQueue(device=device).consume
        return
    from distributed import Client

    with Client(scheduler) as client, gpuqueue.Service(client) as service:
        yield lambda *job, **options: service.submit(*job, device=device, **options).result()


def plot(runs: list[dict[str, Any]], path: Path) -> None:
    """A row for each run. The last bins are left out, since they hold all that lies beyond the grid."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4 * len(runs)), layout="constrained")
    for number, (run, (left, right)) in enumerate(
        zip(runs, figure.subplots(len(runs), 2, squeeze=False), strict=True), 1
    ):
        grids = run["grids"]
        rings, depths = (max(bins - 1, 1) for bins in grids["A_rz"].shape)
        extent = (0, rings * grids["dr"], depths * grids["dz"], 0)
        image = left.imshow(np.ma.log10(grids["A_rz"][:rings, :depths].T), extent=extent, aspect="auto")
        figure.colorbar(image, label="log10 of absorption (1/cm³)")
        left.set(title=f"Run {number}: {run['photons']:,} photons", xlabel="r (cm)", ylabel="z (cm)")
        radii = (np.arange(rings) + 0.5) * grids["dr"]
        for name, label in (("Rd_r", "diffuse reflectance"), ("Tt_r", "transmittance")):
            right.plot(radii, np.ma.log10(grids[name][:rings]), ".-", label=label)
        right.set(xlabel="r (cm)", ylabel="log10 of share per area (1/cm²)")
        right.legend()
    figure.savefig(path)


def photon_count(text: str) -> int:
    try:
        count = float(text)
    except ValueError:
        count = 0.0
    if not (count.is_integer() and 1 <= count <= MAX_PHOTONS):
        raise ValueError(f"{text} is no count of photons; give a whole number from 1 to 2^62, such as 1e8")
    return int(count)


def check_target(path: Path, suffixes: tuple[str, ...]) -> None:
    """A mistyped path must not come to light only after a long run."""
    if path.suffix.lower() not in suffixes or not path.parent.is_dir():
        raise click.UsageError(
            f"cannot write {path}; name a {' or '.join(suffixes)} file in a folder that exists"
        )


NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command(help=__doc__.splitlines()[0])
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-o", "--output", type=NEW_FILE, required=True, help="The JSON file to write.")
@click.option("--photons", type=photon_count, metavar="N", help="For each run, in place of the file's count.")
@click.option("--plot", "picture", type=NEW_FILE, help="Draw the grids in this PNG, PDF or SVG file.")
@click.option("--seed", type=click.IntRange(0, 2**63), default=0, help="Of the first run; the next adds 1.")
@click.option("--device", type=click.Choice(["auto", "gpu", "cpu", "python"]), default="auto")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
def main(
    file: Path,
    output: Path,
    photons: int | None,
    picture: Path | None,
    seed: int,
    device: str,
    scheduler: str | None,
) -> None:
    check_target(output, (".json",))
    if picture:
        check_target(picture, (".png", ".pdf", ".svg"))
    results = []
    try:
        runs = read_mci(file)
        with consumer(device, scheduler) as consume:
            for at, run in enumerate(runs):
                figures, stats = simulate(run._replace(photons=photons or run.photons), consume, seed + at)
                results.append({"version": FORMAT_VERSION, **figures})
                print(f"Run {at + 1}: {stats.items:,} photons in {stats.wall_s:.2f} s on {stats.device_name}")
                for name in TOTALS:
                    print(f"  {name:20}{figures[name]:10.6f} ± {figures[f'{name}_error']:.6f}")
        output.write_text(json.dumps(results, default=np.ndarray.tolist))
        if picture:
            plot(results, picture)
    except MciError as error:
        raise click.UsageError(str(error)) from None
    except (gpuqueue.GpuQueueError, OSError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
