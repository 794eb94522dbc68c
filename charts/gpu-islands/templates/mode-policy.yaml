{{- if and .Values.plugin.admissionPolicy (not (include "gpu-islands.observes" .)) }}
{{- $labels := include "gpu-islands.labels" (list . "scheduler") }}
# helm refuses to leave this mode, but Argo CD renders the chart without a look at the cluster. It applies the ConfigMap
# gpu-islands-defaults in a wave before all else, so this stops its sync before anything has changed.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-islands-mode
  labels: {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], resourceNames: [gpu-islands-defaults], operations: [UPDATE]}
  matchConditions:
    # helm has to be able to roll a failed upgrade back to the mode observe.
    - name: not-of-a-helm-release
      expression: "!oldObject.metadata.?annotations['meta.helm.sh/release-name'].hasValue()"
  validations:
    - expression: >-
        oldObject.?data.?mode.orValue('observe') == 'observe' || oldObject.data.mode == object.?data.?mode.orValue('')
      message: the mode can change only from observe, since pods or kube-scheduler depend on the present one; uninstall gpu-islands first
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-islands-mode
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: gpu-islands-mode
  validationActions: [Deny]
{{- end }}
