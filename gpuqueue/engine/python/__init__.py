"""The `python` device."""
