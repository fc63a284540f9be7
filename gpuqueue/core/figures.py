"""Figures and names as people read them. Every display uses these, so that all of them agree."""

from __future__ import annotations

from datetime import datetime

UNKNOWN = "-"
NAME_CHARACTERS = 60
MESSAGE_CHARACTERS = 600  # half of it holds a file's name, a line's number and 200 characters of that line


def rounded(value: float | None) -> str:
    """Three significant digits, with a metric suffix: 12.3 M."""
    if value is None:
        return UNKNOWN
    for suffix in ("", " k", " M", " G", " T"):
        if value < 999.5:
            return f"{value:.3g}{suffix}"
        value /= 1000
    return f"{value:,.0f} P"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms" if seconds else "0 s"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def time_of_day(at: float, now: float) -> str:
    """In this machine's zone, with the date unless it is today's. Milliseconds tell a loop's jobs apart."""
    moment = datetime.fromtimestamp(at)
    day = "" if moment.date() == datetime.fromtimestamp(now).date() else f"{moment:%Y-%m-%d} "
    return day + moment.time().isoformat("milliseconds")


def format_bytes(count: int) -> str:
    """In the largest binary unit up to GiB: 1.5 MiB."""
    for unit, unit_bytes in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= unit_bytes:
            return f"{count / unit_bytes:,.1f} {unit}"
    return f"{count} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_line(text: str, characters: int = NAME_CHARACTERS) -> str:
    """A user's text, shortened, with newlines and terminal controls written as escapes."""
    line = _escaped(text[: characters + 1])
    return line if len(line) <= characters else line[: characters - 3] + "..."


def abridged(message: str, characters: int) -> str:
    """A long message loses its middle, since its end names the user's file and line."""
    if len(message) <= characters:
        return message
    half = characters // 2
    return f"{message[: half - 5]} ... {message[-half:]}"


def message_line(message: str) -> str:
    """An error's message on one line, with its cause and its place."""
    return _escaped(abridged(message, MESSAGE_CHARACTERS))


def _escaped(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
