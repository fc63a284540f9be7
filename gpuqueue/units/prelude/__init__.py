"""Other libraries' functions, written in the unit language. They are translated like a unit's helpers."""


def is_in_prelude(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith(f"{__name__}.")
