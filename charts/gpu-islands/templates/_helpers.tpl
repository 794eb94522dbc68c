{{/* Names are fixed, because a cluster has one scheduler named gpu-islands and one plugin for nvidia.com/gpu. */}}

{{/* Each of these takes a list of the root context and a component or its values. */}}
{{- define "gpu-islands.selector" -}}
app.kubernetes.io/name: gpu-islands
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "gpu-islands.labels" -}}
{{- $root := index . 0 -}}
{{ include "gpu-islands.selector" . }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{- define "gpu-islands.image" -}}
{{- $root := index . 0 -}}
{{- $image := index . 1 -}}
{{- $tag := $image.tag | default $root.Chart.AppVersion -}}
image: {{ printf "%s:%v" $image.repository (ternary $tag (int64 $tag) (kindIs "string" $tag)) | quote }}
imagePullPolicy: {{ $root.Values.imagePullPolicy | quote }}
{{- end }}

{{- define "gpu-islands.hardened" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "gpu-islands.probes" -}}
ports:
  - {name: metrics, containerPort: {{ . }}}
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
{{- end }}

{{- define "gpu-islands.openShift" -}}
{{- if or .Values.openShift (and (kindIs "invalid" .Values.openShift) (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}true{{ end }}
{{- end }}
