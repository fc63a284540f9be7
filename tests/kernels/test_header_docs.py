"""Runs the text that readers see: the example, and the GPU snippets of the headers' page."""

import re
import runpy

import numpy as np
import pytest

from tests.kernels.modules import ROOT, large_odd

EXAMPLE = str(ROOT / "examples" / "headers.py")


def test_the_example_prints_the_known_answers(cupy, capsys):
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "The longest sequence up to 10,000 starts at 6,171 and takes 261 steps.",
        "All of them take 849,666 steps.",
    ]


@pytest.mark.parametrize("count", [0, 1, 128, 129, "large"])
def test_the_chained_prefix_sum_equals_numpys(cupy, count):
    count = large_odd(cupy) if count == "large" else count
    values = np.random.default_rng(0).integers(0, 2**40, count, dtype=np.uint64)
    np.testing.assert_array_equal(runpy.run_path(EXAMPLE)["prefix_sum"](values), values.cumsum())


def test_the_snippets_of_the_page_run(cupy):
    page = ROOT / "docs" / "headers.md"
    snippets = re.findall(r"^```py\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    assert len(snippets) == 2
    exec(compile("\n".join(snippets), page, "exec"), {})
