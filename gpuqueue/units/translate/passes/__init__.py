"""Rewrites of the IR, and the cut into resumable form."""
