{{- /* A template, since Helm never upgrades a chart's crds/. Kept, since deleting it deletes every job. */ -}}
{{- $crd := .Files.Get "deepscalejobs.yaml" | fromYaml }}
{{- if not $crd.spec }}
{{- fail "deepscalejobs.yaml must be a link to crds/deepscalejobs.yaml. Install from a full checkout, or from `helm package`" }}
{{- end }}
{{- $labels := include "deepscale.labels" . | fromYaml }}
{{- $metadata := dict "labels" $labels "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ merge $crd (dict "metadata" $metadata) | toYaml }}
