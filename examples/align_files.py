"""Reads pairs of sequences from FASTA and FASTQ files."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa
from Bio.SeqIO.FastaIO import SimpleFastaParser
from Bio.SeqIO.QualityIO import FastqGeneralIterator

PARSERS = {">": SimpleFastaParser, "@": FastqGeneralIterator}
PREAMBLE = re.compile(rb"\xef\xbb\xbf|\s+")  # a byte-order mark, or blank lines
NOT_A_LETTER = re.compile("[^A-Za-z]")
COLUMNS = ("query_name", "query", "target_name", "target")


def read_records(path: Path) -> Iterator[tuple[str, str]]:
    """Each record's name, and its sequence in upper case."""
    opener = gzip.open if path.suffix.lower() in (".gz", ".bgz") else open
    try:
        with opener(path, "rb") as raw, io.TextIOWrapper(raw, "utf-8", "replace") as file:
            while preamble := PREAMBLE.match(raw.peek(1)):  # no seek, so that a pipe works
                raw.read(preamble.end())
            first = raw.peek(1)[:1].decode("latin-1")
            if not first:
                return
            if first not in PARSERS:
                raise ValueError(
                    f"it starts with {first!a}, not FASTA's '>' or FASTQ's '@'; "
                    "give UTF-8 text, or gzip named .gz"
                )
            for title, sequence, *_ in PARSERS[first](file):
                name = "".join(title.split()[:1])
                if other := NOT_A_LETTER.search(sequence):
                    raise ValueError(f"record {name!r} holds {other[0]!r}; a sequence is letters from A to Z")
                yield name, sequence.upper()
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def read_pairs(queries: Path, targets: Path) -> pa.RecordBatch:
    """Record i of one file beside record i of the other, under COLUMNS."""
    pairs = list(zip_longest(read_records(queries), read_records(targets)))
    if pairs and None in pairs[-1]:
        counts = [sum(pair[side] is not None for pair in pairs) for side in (0, 1)]
        raise ValueError(
            f"{queries} has {counts[0]:,} records and {targets} has {counts[1]:,}; "
            "record i is aligned with record i, so give equal numbers"
        )
    columns = ([pair[side][part] for pair in pairs] for side in (0, 1) for part in (0, 1))
    return pa.record_batch([pa.array(column, pa.large_string()) for column in columns], names=COLUMNS)
