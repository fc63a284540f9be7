"""Shows how jobs are going: a dashboard page, Prometheus metrics, a progress bar, a status and a report.

`plugin` feeds the driver's events to `model`, and everything else reads that. Clients use `install`,
`progress`, `fetch` with `terminal`, `stats_json` and `report`.
"""
