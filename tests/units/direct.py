"""Compares many small functions with a direct call in CPython. They share one unit, and so one compile."""

import itertools
import textwrap

import numpy as np

from tests.units.running import assert_same, causes, cell, consume

_FAILURES = (ArithmeticError, ValueError, TypeError, LookupError, AttributeError, AssertionError, NameError)


def unit_of(bodies, parameters, preamble=""):
    """Each body returns up to four numbers. `which` picks the body."""
    names = ", ".join(parameters)
    lines = [textwrap.dedent(preamble), "def seen(first, second=0, third=0, fourth=0):"]
    lines.append("    return float(first), float(second), float(third), float(fourth)")
    for at, body in enumerate(bodies.values()):
        lines += [f"def case{at}({names}):", textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")]
    declared = ", ".join(f"{name}: {kind}" for name, (kind, _) in parameters.items())
    lines.append(f"def unit(which: int, {declared}):")
    lines += [f"    if which == {at}: return seen(*case{at}({names}))" for at in range(len(bodies))]
    return cell("\n".join(lines) + "\n")["unit"]


def check_bodies(device, bodies, parameters, preamble=""):
    """`parameters` gives each one's annotation and values. Every body gets every combination."""
    unit = unit_of(bodies, parameters, preamble)
    rows = list(itertools.product(range(len(bodies)), *(values for _, values in parameters.values())))
    stream = dict(zip(["which", *parameters], map(list, zip(*rows, strict=True)), strict=True))
    stream |= {name: np.array(column) for name, column in stream.items() if np.isscalar(column[0])}
    expected = [_direct(unit, row) for row in rows]
    answered = {row[0] for row, answer in zip(rows, expected, strict=True) if isinstance(answer, tuple)}
    assert answered == set(range(len(bodies))), "a body raises for every item"
    results = {
        name: consume(name, unit, stream, max_steps=10_000, on_error="skip") for name in (device, "python")
    }
    for name, result in results.items():
        failed, messages = causes(result), {failure.index: failure.message for failure in result.failures}
        for at, row in enumerate(rows):
            got = failed.get(at) or tuple(result[column][at].item() for column in result)
            case = f"{[*bodies][row[0]]!r} for {row[1:]} on {name}"
            assert repr(got) == repr(expected[at]), f"{case}: {messages.get(at, got)}, not {expected[at]}"
    assert_same(*results.values())


def _direct(unit, row):
    try:
        with np.errstate(all="ignore"):
            return unit(*row)
    except _FAILURES as error:
        return "TypeError" if isinstance(error, TypeError) else type(error).__name__
