apiVersion: batch/v1
kind: Job
metadata:
  name: orbits
spec:
  backoffLimit: 3
  podReplacementPolicy: Failed  # one pod at a time holds the checkpoint
  podFailurePolicy:
    rules:
      - action: Ignore  # evicted
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      - action: Ignore  # stopped, and resumable
        onExitCodes: {operator: In, values: [75]}
      - action: FailJob  # bad usage or input
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels:
        gpuqueue-client: "true"
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: run
          image: registry.example.com/gpuqueue:0.2.0
          workingDir: /data
          args:
            - gpuqueue
            - run
            - orbits.py:distance
            - bodies.csv
            - --output=distances.parquet
            - --keep=name
            - --device=gpu  # fail, rather than run on the CPUs of workers that cannot use their GPUs
            - --checkpoint=orbits.checkpoint
            - --scheduler=tcp://gpuqueue-scheduler:8786
            - --connect-timeout-s=300
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: data
          persistentVolumeClaim:
            claimName: gpuqueue-data
