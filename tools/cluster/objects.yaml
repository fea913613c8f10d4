# What every local cluster starts with.
apiVersion: v1
kind: Namespace
metadata:
  name: deepscale-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: shared}
spec:
  capacity: {storage: 100Gi}
  accessModes: [ReadWriteMany]
  hostPath: {path: /state/storage, type: Directory}
  claimRef: {namespace: default, name: shared}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: shared, namespace: default}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 100Gi}}
  volumeName: shared
