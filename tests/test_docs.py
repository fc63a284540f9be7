"""Runs the README and each page of the manual as a reader would: top to bottom, in an empty folder.

```python           runs; a page's blocks share a namespace
```sh               its commands that need no other machine, server or installer run
```KIND file=NAME   is saved under that name
```text output      each of its lines must be among what the page prints
```py               cannot run here; the tests of the headers and of Slurm run theirs
"""

import re
import sys

import pytest

from tests.deploy.orbits import BODIES
from tests.deploy.support import ROOT, activated, need, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*) ?(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
RUNS_HERE = re.compile(r"(gpuqueue (run|show|doctor)|cat|head)\b(?!.*--(scheduler|device[ =]gpu))")


def text_of(page):
    return page.read_text(encoding="utf-8")


def statements(kind, note, body):
    """A block as lines of Python."""
    if note.startswith("file="):
        return [f"__import__('pathlib').Path({note.removeprefix('file=')!r}).write_text({body!r}, 'utf-8')"]
    if kind == "sh":
        commands = filter(RUNS_HERE.match, body.replace("\\\n", "").splitlines())
        return [f"__import__('subprocess').run({command!r}, shell=True, check=True)" for command in commands]
    return body.splitlines() if kind == "python" else []


def script_of(page):
    """Each block stays on its line, so that a traceback gives the line of the page."""
    text, lines = text_of(page), []
    for block in BLOCK.finditer(text):
        lines += [""] * (text.count("\n", 0, block.start(3)) - len(lines))
        lines += statements(*block.groups())
    return "\n".join(lines) + "\n"


def words_by_line(text):
    return [line.split() for line in text.splitlines() if line.strip()]


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page).strip()], ids=lambda p: p.name)
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path):
    need("c++")  # as plain Python, some pages would take minutes
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "bodies.csv").write_text(BODIES)
    (script := tmp_path / f"{page.name}.py").write_text(script_of(page), encoding="utf-8")
    printed = words_by_line(run(sys.executable, script, cwd=tmp_path, env=activated(CUDA_VISIBLE_DEVICES="")))
    shown = "".join(body for _, note, body in BLOCK.findall(text_of(page)) if note == "output")
    assert [line for line in words_by_line(shown) if line not in printed] == [], printed


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_within_the_project_leads_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"`.*?`", "", BLOCK.sub("", text_of(page)))
        for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
