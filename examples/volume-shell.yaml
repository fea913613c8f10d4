# An idle pod with the claim `shared` at /workspace, for `kubectl cp` and `kubectl exec`.
# It has the trainer's user, so each can change the other's files. Delete it when you are done.
apiVersion: v1
kind: Pod
metadata:
  name: volume-shell
spec:
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: shell
      image: busybox:1.37
      command: [sleep, "86400"]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts: [{name: shared, mountPath: /workspace}]
  volumes:
    - name: shared
      persistentVolumeClaim: {claimName: shared}
