{{- $monitoring := .Values.monitoring }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: deepscale-metrics-reader
  labels: {{- include "deepscale.labels" . | nindent 4 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
{{- if $monitoring.serviceMonitor.enabled }}
{{- /* Not Prometheus's own token: that can do far more, and some installations refuse a monitor that names its file. */}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "deepscale.monitoringMetadata" (list . "metrics-reader" dict) | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {{- include "deepscale.monitoringMetadata" (list . "metrics-reader" dict) | nindent 2 }}
  annotations: {kubernetes.io/service-account.name: deepscale-metrics-reader}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: deepscale-metrics-reader
  labels: {{- include "deepscale.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: deepscale-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: deepscale-metrics-reader, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: v1
kind: Service
metadata: {{- include "deepscale.monitoringMetadata" (list . "metrics" dict) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "deepscale.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8443, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "deepscale.monitoringMetadata" (list . "metrics" $monitoring.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "deepscale.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      scheme: https
      # Each of the operator's processes signs its own certificate.
      tlsConfig: {insecureSkipVerify: true}
      authorization:
        credentials: {name: deepscale-metrics-reader, key: token}
      interval: {{ $monitoring.serviceMonitor.interval | default "30s" }}
      # So that `namespace` stays the job's, and does not become the operator's.
      honorLabels: true
{{- end }}
{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "deepscale.monitoringMetadata" (list . "alerts" $monitoring.alerts.labels) | nindent 2 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
{{- $labels := merge (dict) ($monitoring.dashboard.labels | default dict) (dict "grafana_dashboard" "1") }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "deepscale.monitoringMetadata" (list . "dashboard" $labels) | nindent 2 }}
data:
  deepscale.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}

{{- /* Takes a list of the chart's context, the end of a name, and further labels. */}}
{{- define "deepscale.monitoringMetadata" -}}
{{- $chart := first . -}}
name: deepscale-{{ index . 1 }}
namespace: {{ $chart.Release.Namespace | quote }}
labels:
  {{- range $name, $value := merge (include "deepscale.labels" $chart | fromYaml) (last . | default dict) }}
  {{ $name | quote }}: {{ $value | toString | quote }}
  {{- end }}
{{- end }}
