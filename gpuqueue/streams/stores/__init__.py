"""Where files are kept: on a local disk, or in an object store."""
