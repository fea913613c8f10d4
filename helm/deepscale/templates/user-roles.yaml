{{- if .Values.aggregateRoles -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: deepscale-view
  labels: {{- include "deepscale.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [deepscale.io], resources: [deepscalejobs, deepscalejobs/status], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: deepscale-edit
  labels: {{- include "deepscale.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [deepscale.io]
    resources: [deepscalejobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
