{{- /* Ingress only: where the API server, the storage and a job's data are differs for each cluster. */}}
{{- $policy := .Values.networkPolicy | default dict }}
{{- if $policy.enabled }}
{{- if and ((.Values.monitoring).serviceMonitor).enabled (not $policy.metricsFrom) }}
{{- fail "networkPolicy would shut out the Prometheus of monitoring.serviceMonitor. Name its pods in networkPolicy.metricsFrom" }}
{{- end }}
{{- $jobPods := "{matchExpressions: [{key: deepscale.io/job, operator: Exists}]}" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "deepscale.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "deepscale.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "deepscale.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: 8470}]
      from: [{namespaceSelector: {}, podSelector: {{ $jobPods }}}]
    {{- /* The kubelet's probes need no rule, and one with an empty `from` would admit everybody. */}}
    {{- with $policy.metricsFrom }}
    - ports: [{protocol: TCP, port: 8443}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- range $namespace := $policy.jobNamespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deepscale-jobs
  namespace: {{ $namespace | quote }}
  labels: {{- include "deepscale.labels" $ | nindent 4 }}
spec:
  podSelector: {{ $jobPods }}
  policyTypes: [Ingress]
  ingress:
    # Gloo, NCCL and Open MPI choose their own ports.
    - from: [{podSelector: {{ $jobPods }}}]
    - ports: [{protocol: TCP, port: 8471}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- include "deepscale.selector" $ | nindent 14 }}
{{- end }}
{{- else if or $policy.jobNamespaces $policy.metricsFrom }}
{{- fail "networkPolicy.jobNamespaces and metricsFrom have no effect unless networkPolicy.enabled is true. Set it, or empty them" }}
{{- end }}
