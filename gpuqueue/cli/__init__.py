"""The `gpuqueue` command: main.py joins one module for each subcommand."""
