groups:
  - name: gpuqueue
    rules:
      - alert: GpuQueueSchedulerDown
        expr: up{job="gpuqueue"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The scheduler does not answer. Start it, and submit its jobs again with their checkpoints.

      - alert: GpuQueueJobsStalled
        expr: |
          gpuqueue_jobs_running > 0
          unless on (instance) sum by (instance) (increase(gpuqueue_items_total[10m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Jobs run, but no item finishes. Check for workers, and set max_steps if an item may never end.

      - alert: GpuQueueJobFailed
        expr: increase(gpuqueue_jobs_total{status="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A job failed. The status command's JSON holds its error.

      - alert: GpuQueueItemsFailing
        expr: rate(gpuqueue_items_failed_total[10m]) / rate(gpuqueue_items_total[10m]) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of a unit's items fail. The result's failures name the line.

      - alert: GpuQueueLanesIdle
        expr: rate(gpuqueue_busy_lane_steps_total[10m]) / rate(gpuqueue_lane_steps_total[10m]) < 0.4
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A unit keeps under 40% of the lanes busy. The dashboard's gpuqueue page names the remedy.

      - alert: GpuQueueCopyBound
        expr: rate(gpuqueue_copy_seconds_total[10m]) > rate(gpuqueue_kernel_seconds_total[10m])
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A unit's copies take longer than its kernels. Use narrower types, or a Tally.

      - alert: GpuQueueWorkersFailing
        expr: increase(gpuqueue_workers_lost_total[30m]) + increase(gpuqueue_worker_restarts_total[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: Workers keep dying or restarting. Read their logs.

      - alert: GpuQueueWorkerSetAside
        expr: gpuqueue_worker_set_aside == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker's device keeps failing, and jobs run without it. The status command shows its error.

      - alert: GpuQueueGpuMemoryFull
        expr: gpuqueue_worker_gpu_memory_used_bytes / gpuqueue_worker_gpu_memory_limit_bytes > 0.95
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A GPU's memory is nearly full. Lower capacity, or stop what else uses that GPU.
