"""The `gpu` device."""
