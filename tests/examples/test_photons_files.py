"""The reader of MCML input files."""

import pytest
from photons_files import Layer, MciError, Run, read_mci

TEXT = """# two runs
1.0\t\t# version
2

first.mco A
1000
20E-4 0.01
10 20 3
2
1.0
1.3 20 200 0.70 0.01  # µa in 1/cm
1.4\t10\t200\t0\t1.0E+8
1.33

../../elsewhere.mco B
1e6
1 1
1 1 1
1
1
1.5 0 0 -0.5 .1
1"""
RUNS = [
    Run(1000, 0.002, 0.01, 10, 20, 3, 1, (Layer(1.3, 20, 200, 0.7, 0.01), Layer(1.4, 10, 200, 0, 1e8)), 1.33),
    Run(10**6, 1, 1, 1, 1, 1, 1, (Layer(1.5, 0, 0, -0.5, 0.1),), 1),
]


def read(tmp_path, content):
    (tmp_path / "in.mci").write_bytes(content)
    return read_mci(tmp_path / "in.mci")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n\n"])
def test_a_file_as_editors_save_it(tmp_path, encoding, newline):
    assert read(tmp_path, TEXT.replace("\n", newline).encode(encoding)) == RUNS


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.0\t\t# version", "mcmli2.0", r"in.mci:2: this is an MCML 2.0 file \(mcmli2.0\)"),
        ("1.0\t\t# version", "10", "the file version is '10'"),
        ("\n2\n\nfirst", "\n3\n\nfirst", "ends before a run's output file name"),
        ("\n2\n\nfirst", "\n1\n\nfirst", ":15: more follows run 1"),
        ("3\n2\n", "3\n3\n", ":13: expected n, mua, mus, g, d, but found '1.33'"),
        ("3\n2\n", "3\n1\n", ":12: expected n of the medium below"),
        ("0.70", "0,70", ":11: g is '0,70'.*point for decimals"),
        ("0.70", "1.5", "g is '1.5'.*from -1 to 1"),
        ("1.3 20", "1.3 -20", "mua is '-20'"),
        ("1.3 20", "1.3 nan", "mua is 'nan'"),
        ("20E-4", "0", "dz is '0'"),
        ("1000", "10.5", "whole number"),
        ("10 20 3", "100000 100000 3", "10,000,000,000 cells"),
        (TEXT, "", "ends before the file version"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line(tmp_path, old, new, message):
    with pytest.raises(MciError, match=message):
        read(tmp_path, TEXT.replace(old, new).encode())


def test_utf16_is_named(tmp_path):
    with pytest.raises(MciError, match="UTF-16"):
        read(tmp_path, TEXT.encode("utf-16"))


def test_mcmls_own_template(real_data):
    first, second = read_mci(real_data / "photons/two_runs.mci")
    assert (first.photons, first.dz, first.layers[1].thickness) == (10, 0.002, 1e8)
    assert (second.photons, second.nz, second.nr, second.na, len(second.layers)) == (20, 80, 80, 30, 1)
