{{/* Names do not depend on the release, so Helm refuses a second one: two operators would fight. */}}
{{- define "deepscale.operator" -}}
deepscale-operator
{{- end }}

{{- define "deepscale.selector" -}}
app.kubernetes.io/name: deepscale
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "deepscale.labels" -}}
{{ include "deepscale.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes a list of the chart's context and a repository's name. */}}
{{- define "deepscale.image" -}}
{{- $chart := first . -}}
{{- $missing := "DeepScale publishes no images. Build and push them (docs/install.md), then pass --set image.registry=REGISTRY" -}}
{{- $registry := required $missing $chart.Values.image.registry | trimSuffix "/" -}}
{{ $registry }}/{{ last . }}:{{ $chart.Values.image.tag | default $chart.Chart.AppVersion }}
{{- end }}

{{/* "true" or "false". `helm upgrade --reuse-values` from a release without this value brings no default. */}}
{{- define "deepscale.policyPerJob" -}}
{{ dig "perJob" true (.Values.networkPolicy | default dict) }}
{{- end }}
