# prometheus --config.file=deploy/prometheus/prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  scrape_interval: 10s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: gpuqueue
    metrics_path: /metrics  # with --dashboard-prefix dask, /dask/metrics
    static_configs:
      # The scheduler's dashboard address. It speaks for all the workers.
      - targets: ["127.0.0.1:8787"]
