{{/* What all reviews have in common. */}}
{{- define "gpu-islands.review" -}}
failurePolicy: Ignore
admissionReviewVersions: [v1]
timeoutSeconds: 5
clientConfig:
  service: {name: gpu-islands-webhook, namespace: {{ .Release.Namespace | quote }}}
{{- end }}

{{/* What all guards have in common. Takes the root and a path, which tells a user what was being created. */}}
{{- define "gpu-islands.guard" -}}
failurePolicy: Fail
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: 2
clientConfig:
  service: {name: gpu-islands-webhook, namespace: {{ (first .).Release.Namespace | quote }}, path: {{ last . }}}
{{- end }}

{{/* Selects the pods that may get GPUs. More conditions can follow. */}}
{{- define "gpu-islands.matchGPUPods" -}}
{{- with .Values.webhook.namespaceSelector -}}
namespaceSelector: {{- toYaml . | nindent 2 }}
{{ end }}
{{- with .Values.webhook.objectSelector -}}
objectSelector: {{- toYaml . | nindent 2 }}
{{ end -}}
matchConditions:
  - name: asks-for-gpus
    expression: >-
      (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
        string(c.?resources.?limits['nvidia.com/gpu'].orValue('0')) != '0'
      {{- if include "gpu-islands.dra" . }} ||
        c.?resources.?limits.orValue({}).exists(name,
          name.startsWith('nvidia.com/') || name.startsWith('deviceclass.resource.kubernetes.io/'))) ||
      has(object.spec.resourceClaims
      {{- end }})
{{- end }}

{{/* Empty unless allocations are reviewed. With our scheduler, a cluster has two that can choose the same device. */}}
{{- define "gpu-islands.reviewsClaims" -}}
{{- if and (include "gpu-islands.hasWebhook" .) (semverCompare ">=1.34.0-0" .Capabilities.KubeVersion.Version) }}true{{ end }}
{{- end }}
