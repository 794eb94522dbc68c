{{- $labels := include "gpu-islands.labels" (list . "plugin") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpu-islands-plugin
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-islands-plugin
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [gpu-islands.io], resources: [gputopologies], verbs: [list, watch, create, update, delete]}
  {{- if eq (include "gpu-islands.publishOnly" .) "true" }}
  # To count the GPUs that a DRA driver has given to the node's pods.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  {{- end }}
  {{- if .Values.gpuOperator.enabled }}
  - {apiGroups: [nvidia.com], resources: [clusterpolicies], verbs: [list]}
  {{- end }}
  {{- if include "gpu-islands.openShift" . }}
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpu-islands-plugin
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpu-islands-plugin}
subjects:
  - {kind: ServiceAccount, name: gpu-islands-plugin, namespace: {{ .Release.Namespace | quote }}}
