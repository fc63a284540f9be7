import csv
import gzip
import io
import math
import pickle
import re
import tempfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuqueue import CsvFile, InputError
from gpuqueue.core.limits import MAX_CSV_ROW_CHARACTERS
from gpuqueue.streams.csv import read as csv_table
from gpuqueue.streams.csv import rows as csv_rows
from gpuqueue.streams.open import open_stream
from gpuqueue.streams.parquet import spool
from tests.streams.reading import as_lists, files_held_in, ragged, read, read_kept, scalar

X, N = scalar("x"), scalar("n", int)
CLEAN = "id,x,n\n007,1234.5,1000\n=A1,-0.25,2\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="in.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture(params=["one block", "a block a line"])
def blocks(request, monkeypatch):
    if request.param == "a block a line":
        monkeypatch.setattr(csv_rows, "_BLOCK_CHARACTERS", 1)
        monkeypatch.setattr(csv_table, "MAX_HEADER_LINE", 1)


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'id,x,n\n007,"1234,5",1000\n=A1,"-0,25",2\n',
    "thousands commas": 'id,x,n\n007,"1,234.5","1,000"\n=A1,-0.25,2\n',
    "thousands points": "id;x;n\n007;1.234,5;1.000\n=A1;-0,25;2\n",
    "thousands spaces": "id;x;n\n007;1\u00a0234,5;1 000\n=A1;\u22120,25;2\n",
    "other spellings": "id,x,n\n007,+1.2345E+03,1e3\n=A1, -.25 ,+2.0\n",
    "header case and spaces": CLEAN.replace("id,x,n", " ID , X ,N "),
    "title": 'Table of x and n, 2026\n"Run ""7"""\nx,0.5\n\n' + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("1000\n", '1000\n\n,,\n   \n"","",""\n') + ",,\n\n",
    "bare separators below": CLEAN + ",,\n",
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "space after separators": 'id, x, n\n007, "1,234.5", 1000\n=A1, -0.25, 2\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": "id,x,n\n007,1234.5,1000,\n=A1,-0.25,2,\n",
    "line breaks in other fields": 'id,"a\nnote",x,n\n007,"1\n\n2,3",1234.5,1000\n=A1,5" disc,-0.25,2\n',
    "numpy.savetxt": "# id x n\n007 1234.5 1000\n=A1  -0.25 2\n",
}


@pytest.mark.parametrize("text", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
@pytest.mark.filterwarnings("ignore:line 4 holds only separators")
def test_tables_as_people_save_them(saved, text):
    assert read(saved(text), X, N) == {"x": [1234.5, -0.25], "n": [1000, 2]}
    assert read_kept(saved(text), ["id"], X, N) == {"id": ["007", "=A1"]}


def test_gzip(saved):
    packed = gzip.compress(("x\n" + "".join(f"{n}\n" for n in range(30_000))).encode())
    assert read(saved(packed, "in.CSV.GZ"), X) == {"x": list(range(30_000))}
    with pytest.raises(InputError, match=r"line 1\d{4}: the file is cut short"):
        read(saved(packed[: len(packed) // 2], "in.csv.gz"), X)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("c,3", "line 5: 'c,3' has 2 fields, but the header on line 1 has 3"),
        ("c,3,5,6\nd,1,1\n", "line 5: 'c,3,5,6' has 4 fields"),
        ('c,3,"4', "line 5: a quote opens in this row and never closes"),
        ('c,3,"4\nd,5,6\n', "line 5: a quote opens"),
        ('"c,3,4\n"d,5,6\n', "line 5: a quote opens"),
        ("c,oops,4\n", "line 5: column 'x' holds 'oops', which is text"),
        ("c,1e999,4\n", "line 5: column 'x' holds '1e999', which float64 cannot hold"),
        ('c,"1,23",4\n', "(line 5, column 'x') has a decimal comma|line 5: column 'x' holds '1,23'"),
        ("c,3,4.5\n", "line 5: column 'n' is 4.5, which is not a whole number"),
        ("c,3,0x10\n", "line 5: column 'n' holds '0x10', which is text"),
        ("c,3,nan\n", "line 5: column 'n' is nan"),
        ("c,3,1e999999999\n", "line 5: column 'n' holds"),
        ("c,3,9223372036854775808\n", "line 5: column 'n' is 9223372036854775808, which is outside"),
        ("# end\n", "a comment may stand only above the header"),
        ("Total,4,3\n", "line 5 is a row of totals"),
    ],
)
def test_a_bad_row_gives_its_line(saved, blocks, rows, message):
    with pytest.raises(InputError, match="|".join(map(re.escape, message.split("|")))):
        read(saved('id,x,n\n"a\nb",1.5,1\nb,2.5,2\n' + rows), X, N)


def test_a_row_that_is_only_called_total_is_an_item(saved):
    assert read(saved("id,x\nsum,1\ntoad,2\ntotal,7\n"), X) == {"x": [1, 2, 7]}


@pytest.mark.parametrize(
    ("text", "by_point", "by_comma"),
    [("id;x\na;1.234\n", 1.234, 1234), ("id\tx\na\t1.000\n", 1, 1000), ('id,x\na,"1,234"\n', 1234, 1.234)],
)
def test_an_ambiguous_number_asks_for_the_option(saved, text, by_point, by_comma):
    path = saved(text)
    with pytest.raises(InputError, match=r"line 2, column 'x'\) is ambiguous.*--decimal"):
        read(path, X)
    assert read(CsvFile(path, decimal="."), X) == {"x": [by_point]}
    assert read(CsvFile(path, decimal=","), X) == {"x": [by_comma]}


def test_a_lone_column_of_decimal_commas(saved):
    path = saved("x\n1,5\n2\n")
    with pytest.raises(InputError, match=r"line 2.*--decimal ,"):
        read(path, X)
    assert read(CsvFile(path, decimal=","), X) == {"x": [1.5, 2]}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_asks_for_the_option(saved, encoding):
    path = saved("id,x\nTempel é,1\n".encode(encoding))
    with pytest.raises(InputError, match=r"not utf-8 text.*--encoding"):
        read(path, X)
    assert read_kept(CsvFile(path, encoding=encoding), "id", X) == {"id": ["Tempel é"]}


def test_the_header_can_be_named(saved):
    path = saved("x\nid:x\na:1\n")
    with pytest.raises(InputError, match="--header-line"):
        read(path, X)
    assert read(CsvFile(path, header_line=2, delimiter=":"), X) == {"x": [1]}


def test_a_title_that_is_the_only_parameters_name(saved):
    assert read(saved("X\n\nid;x\na;1\nx;2\n"), X) == {"x": [1, 2]}


def test_a_misspelt_column_is_found_below_a_title(saved):
    with pytest.raises(InputError, match=r"is 'dayz' meant.*Line 2 was read as the header"):
        read(saved("Comets\nname;x;dayz\na;1;2\n"), X, scalar("days"))


@pytest.mark.parametrize(
    "options", [{"delimiter": ";;"}, {"decimal": "'"}, {"encoding": "klingon"}, {"header_line": 0}]
)
def test_bad_options(options):
    with pytest.raises(InputError, match=f"^{min(options)}="):
        CsvFile("in.csv", **options)


@pytest.mark.filterwarnings("ignore:line 4 is blank")
def test_nulls_and_special_values(saved, blocks):
    columns = read(saved('id,x,n\na,,NA\nb,-inf,\n"",,\nc,NaN,3\n'), X, N)
    assert columns["n"] == [None, None, None, 3]
    assert columns["x"][:3] == [None, -math.inf, None] and math.isnan(columns["x"][3])
    assert read(saved('x\n1\n""\n\n2\n'), X) == {"x": [1, None, 2]}


def test_each_type_of_parameter(saved):
    path = saved("b,u,f,s\nTRUE,18446744073709551615,0.1,é\n0,007,1,\n")
    parameters = scalar("b", bool), scalar("u", np.uint64), scalar("f", np.float32), ragged("s")
    assert read(path, *parameters) == {
        "b": [True, False],
        "u": [2**64 - 1, 7],
        "f": [float(np.float32(0.1)), 1],
        "s": [[195, 169], []],
    }
    assert read_kept(path, ["u", "f"], *parameters) == {"u": ["18446744073709551615", "007"], "f": [0.1, 1]}
    with pytest.raises(InputError, match=r"line 2.*float32"):
        read(saved("f\n1e39\n"), scalar("f", np.float32))


def test_files_with_no_rows_or_no_used_column(saved):
    assert read(saved("id,x\n"), X) == {"x": []}
    assert open_stream(saved("a,b\n1,2\n,4\n"), [], ()).count == 2
    with pytest.raises(InputError, match="no header"):
        read(saved(""), X)


def test_a_file_that_changes_while_it_is_parsed_is_refused(saved, monkeypatch):
    path, find_header = saved("x\n" + "1\n" * 50_000), csv_table.find_header
    monkeypatch.setattr(csv_table, "find_header", lambda *given: saved("x\n2\n") and find_header(*given))
    with pytest.raises(InputError, match="changed or vanished"):
        read(path, X)


def test_an_endless_line_is_refused(saved):
    with pytest.raises(InputError, match="longer than the limit"):
        read(saved("x\n" + "1" * (MAX_CSV_ROW_CHARACTERS + 1)), X)


def test_a_large_file_is_parsed_once_into_one_with_no_name(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 1000)
    monkeypatch.setattr(csv_rows, "_BLOCK_CHARACTERS", 5000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    text = "id,x\n" + "".join(f"{n:05},{n}\n" for n in range(5000))
    with pytest.raises(InputError, match="line 5002"):
        read(saved(text + "a,b\n"), X)
    with open_stream(saved(text), [X], (), keep="id") as source:
        (tmp_path / "in.csv").unlink()
        assert list(tmp_path.iterdir()) == []  # so that not even kill -9 leaves it behind
        with pickle.loads(pickle.dumps(source)) as copy:
            assert copy.is_file_backed and copy.kept(4999, 5000).to_pydict() == {"id": ["04999"]}
        assert as_lists(source.read(0, 5000)) == {"x": list(range(5000))}
        source.read(0, 1)
        assert len(files_held_in(tmp_path)) == 2  # the file, and a cursor that waits for the next row
    assert files_held_in(tmp_path) == []
    with pytest.raises(InputError, match="went with the process that parsed them"):
        copy.read(0, 1)


@pytest.mark.filterwarnings("ignore:.*quotes make one row")
@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(
        st.tuples(st.text('a ,;"\r\n\té\ufeff', max_size=5), st.floats(allow_nan=False)), max_size=6
    ),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    text_is_last=st.booleans(),
)
def test_what_the_csv_module_writes_is_read_back(saved, blocks, rows, delimiter, quoting, text_is_last):
    text = io.StringIO()
    order = -1 if text_is_last else 1
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(
        row[::order] for row in [("id", "x"), *rows]
    )
    kept = read_kept(CsvFile(saved(text.getvalue()), decimal="."), ["id", "x"], X)
    assert list(zip(kept["id"], kept["x"], strict=True)) == rows


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_quoted_field_keeps_its_line_ends(saved, blocks, line_end):
    texts = ["up\r\ndown", "a\rb", "\r", "plain"]
    lines = ["id,x", *(f'"{text}",1' for text in texts)]
    assert read_kept(saved(line_end.join(lines)), "id", X) == {"id": texts}
    with pytest.raises(InputError, match="line 9: column 'x' holds 'oops'"):
        read(saved(line_end.join([*lines, "a,oops", "b,again"])), X)


def test_a_row_of_nulls_from_pandas_is_not_skipped_in_silence(saved, blocks, recwarn):
    assert read(saved("x,n\n1,2\n\n3,4\n,\n,\n"), X) == {"x": [1, 3]}
    assert not recwarn
    assert read(saved("x,n\n1,2\n,\n3,4\n,\n5,6\n"), X) == {"x": [1, 3, 5]}
    assert [str(warning.message)[:28] for warning in recwarn] == ["line 3 holds only separators"]


def test_a_comma_in_a_quoted_name_does_not_trim_the_text(saved, blocks):
    assert read_kept(saved('x,"mass, kg",id\n1,2, a\n'), ["id"], X) == {"id": [" a"]}
    assert read_kept(saved('"x", "mass, kg", "id"\n1, 2, a\n'), ["id"], X) == {"id": ["a"]}


def test_stray_quotes_need_the_option(saved, blocks):
    path = saved('x\ttext\n1\t"Heroes\n2\tsingle, 12"\n3\t""\n')
    with pytest.warns(UserWarning, match=r"line 2: quotes make one row.*--no-quotes"):
        assert read(path, X) == {"x": [1, 3]}
    assert read_kept(CsvFile(path, quotes=False), ["x", "text"], X) == {
        "x": [1, 2, 3],
        "text": ['"Heroes', 'single, 12"', '""'],
    }
    with pytest.raises(InputError, match=r"never closes.*--no-quotes"):
        read(saved('x\ttext\n1\t"Heroes\n2\tLow\n'), X)


@pytest.mark.parametrize(
    ("text", "dtype", "value"),
    [
        (2**53 + 1, float, None),
        (f"-{2**53 + 1}.00", float, None),
        (f'"{2**53 + 1:,}"', float, None),
        (2**64 - 1, float, None),
        (2**24 + 1, np.float32, None),
        (2**53 + 2, float, 2**53 + 2),
        (f"{2**53 + 1}.5", float, 2**53 + 2),
        (2**64 + 1, float, 2**64),
        (f"{2**24 + 1}.0", np.float32, 2**24),
        ("1.2345678901234567e+18", float, 1.2345678901234567e18),
    ],
)
def test_a_whole_number_is_exact_or_refused(saved, text, dtype, value):
    path, parameter = saved(f"id,x\na,0.5\nb,\nc,{text}\n"), scalar("x", dtype)
    if value is None:
        with pytest.raises(InputError, match=r"line 4: column 'x' is -?\d+, which .* cannot hold exactly"):
            read(path, parameter)
    else:
        assert read(path, parameter) == {"x": [0.5, None, value]}


PADDED_FIELDS = st.sampled_from(
    ["a", "", " b ", '"c, d"', '" e"', ' "f"', '""', '"g, ""h"""', '5" i', '"j, "', '"k" l']
)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(PADDED_FIELDS, st.just("1"), PADDED_FIELDS), min_size=1, max_size=3))
def test_padded_fields_are_split_as_the_csv_module_splits_them(saved, rows):
    lines = [", ".join(row) + "\n" for row in rows]
    kept = read_kept(saved("".join(["a, x, b\n", *lines])), ["a", "b"], X)
    wanted = [(a, b) for a, _, b in csv.reader(lines, skipinitialspace=True)]
    assert list(zip(kept["a"], kept["b"], strict=True)) == wanted


@pytest.mark.parametrize(
    "text", ['id, x\r\n"a, b", 1\r\nc, 2\r\n', 'x, id\n1, "a, b"\n2,  c\n', "# x n\n1 5\n2 6\n"]
)
def test_padded_fields_are_split_by_arrow(saved, monkeypatch, text):
    monkeypatch.delattr(csv_rows, "_irregular_block")
    assert read(saved(text), X) == {"x": [1, 2]}
