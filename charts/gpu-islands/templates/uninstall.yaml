{{- /* These exist only while helm uninstall runs. Helm creates a hook's objects by weight, and removes them once all have succeeded. */}}
{{- define "gpu-islands.hook" -}}
name: gpu-islands-uninstall
labels: {{- include "gpu-islands.labels" (list (index . 0) "uninstall") | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ index . 1 | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
{{- if .Values.uninstallHook }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gpu-islands.hook" (list . 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "gpu-islands.hook" (list . 0) | nindent 2 }}
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [gpu-islands], verbs: [delete]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gpu-islands-defaults], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments, daemonsets], resourceNames: [gpu-islands-scheduler, gpu-islands-plugin], verbs: [get, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gpu-islands], verbs: [delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [gpu-islands.io], resources: [gputopologies], verbs: [deletecollection]}
  {{- if include "gpu-islands.kueue" . }}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "gpu-islands.hook" (list . 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpu-islands-uninstall}
subjects:
  - {kind: ServiceAccount, name: gpu-islands-uninstall, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gpu-islands.hook" (list . 2) | nindent 2 }}
    # From 3.18, helm then prints the hook's log, which lists the pods that are left.
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 3
  # A Job that cannot start must not do so later, against another release.
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels: {{- include "gpu-islands.labels" (list . "uninstall") | nindent 8 }}
    spec:
      serviceAccountName: gpu-islands-uninstall
      restartPolicy: Never
      {{- include "gpu-islands.extenderPod" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "gpu-islands.image" (list . .Values.extender.image) | nindent 10 }}
          # Helm 4 prints the log as one line, in which the steps would bury the list.
          args: [--uninstall, --log-level=warn, {{ print "--namespace=" .Release.Namespace | quote }}{{ if include "gpu-islands.kueue" . }}, --kueue{{ end }}]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.extender.resources | nindent 12 }}
          {{- include "gpu-islands.hardened" . | nindent 10 }}
{{- end }}
