# Units, inputs, outputs and checkpoints. Set storageClassName if the default class has no ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: gpuqueue-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
