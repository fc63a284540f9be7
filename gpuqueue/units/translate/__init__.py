"""Python to C++. `pipeline` runs the stages, which docs/architecture.md describes."""
