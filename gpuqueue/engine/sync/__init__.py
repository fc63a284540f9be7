"""Storage for the synchronisation primitives in kernels/sync/."""
