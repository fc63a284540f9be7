"""Jobs on a Dask cluster: the driver, its ledger and policy, the plugins, checkpoints and the launcher."""
