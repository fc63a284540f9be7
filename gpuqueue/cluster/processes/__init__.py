"""Starts a cluster's processes: workers under Nannies, and a whole local cluster."""
