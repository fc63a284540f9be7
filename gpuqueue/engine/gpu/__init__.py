"""The `gpu` device. Importing any of its modules imports CuPy."""
