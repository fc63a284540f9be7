"""Shows how jobs are going: a dashboard page, Prometheus metrics, a progress bar, a status and a report.

On the scheduler, `plugin` feeds the drivers' events to the model in `state/`, and `metrics`, `page/` and
`terminal/` read it. `install` and `preload` start the plugin.
"""
