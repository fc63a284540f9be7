# Whoever reaches a scheduler or a worker can run code on it, so apply this before the cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpuqueue
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: gpuqueue
  policyTypes: [Ingress]
  ingress:
    # Workers listen on ports of their own choosing.
    - from:
        - podSelector:
            matchLabels:
              dask.org/cluster-name: gpuqueue
        - podSelector:
            matchLabels:
              gpuqueue-client: "true"
    # The operator asks the scheduler which workers to retire.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: dask-operator
          podSelector:
            matchLabels:
              app.kubernetes.io/name: dask-kubernetes-operator
      ports:
        - port: 8786
        - port: 8787
