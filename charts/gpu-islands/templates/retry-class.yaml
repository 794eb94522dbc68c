{{- if and (include "gpu-islands.dra" .) (not (include "gpu-islands.observes" .)) }}
# It selects no device. The extender changes it to have kube-scheduler try the pods with claims again.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu-islands-retry
  labels: {{- include "gpu-islands.labels" (list . "scheduler") | nindent 4 }}
spec:
  selectors:
    - cel: {expression: "false"}
{{- end }}
