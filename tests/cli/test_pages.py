"""The reference pages say what the code does."""

from pathlib import Path

from gpuqueue.cli.main import main
from gpuqueue.core import limits

DOCS = Path(__file__).parents[2] / "docs"


def test_every_option_is_described():
    page = (DOCS / "commands.md").read_text(encoding="utf-8")
    options = [
        one.opts for command in main.commands.values() for one in command.params if one.opts[0][0] == "-"
    ]
    assert options and [names for names in options if not any(name in page for name in names)] == []


def test_every_limit_is_stated():
    table = (DOCS / "formats.md").read_text(encoding="utf-8").partition("## Limits")[2]
    stated = {name: f"| {value:,} " in table for name, value in vars(limits).items() if name.isupper()}
    assert stated and [name for name, is_stated in stated.items() if not is_stated] == []
