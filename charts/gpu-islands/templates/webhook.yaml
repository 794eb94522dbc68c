{{- if include "gpu-islands.hasWebhook" . }}
{{- $labels := include "gpu-islands.labels" (list . "scheduler") }}
# The extender fills this in, and the caBundle below, so that the chart renders the same every time.
apiVersion: v1
kind: Secret
metadata:
  name: gpu-islands-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: gpu-islands-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- include "gpu-islands.selector" (list . "scheduler") | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: {{ .Values.webhook.port }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: gpu-islands
  labels: {{- $labels | nindent 4 }}
webhooks:
{{- /* A require pod must not slip through to the default scheduler, so only its creation fails while the webhook is down. */}}
{{- $strict := "request.operation == 'CREATE' && object.metadata.?annotations['gpu-islands.io/policy'].orValue('') == 'require' && object.spec.?nodeName.orValue('') == '' && object.spec.schedulerName == 'default-scheduler'" }}
{{- range $name, $failure := dict "pods" "Ignore" "require" "Fail" }}
  - name: {{ $name }}.gpu-islands.io
    failurePolicy: {{ $failure }}
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    clientConfig:
      service: {name: gpu-islands-webhook, namespace: {{ $.Release.Namespace | quote }}, path: /pods}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
    {{- with $.Values.webhook.namespaceSelector }}
    namespaceSelector: {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- with $.Values.webhook.objectSelector }}
    objectSelector: {{- toYaml . | nindent 6 }}
    {{- end }}
    matchConditions:
      - name: asks-for-gpus
        expression: >-
          (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
            string(c.?resources.?limits['nvidia.com/gpu'].orValue('0')) != '0'
          {{- if include "gpu-islands.dra" $ }} ||
            c.?resources.?limits.orValue({}).exists(name,
              name.startsWith('nvidia.com/') || name.startsWith('deviceclass.resource.kubernetes.io/'))) ||
          has(object.spec.resourceClaims
          {{- end }})
      - name: created-or-annotated-by-a-user
        expression: >-
          request.operation == 'CREATE' || object.metadata.?annotations.orValue({}).exists(key,
            key.startsWith('gpu-islands.io/') && key != 'gpu-islands.io/retry' &&
            oldObject.metadata.?annotations[?key].orValue('') != object.metadata.annotations[key])
      - name: {{ ternary "must" "need-not" (eq $failure "Fail") }}-be-routed
        expression: {{ printf (ternary "%s" "!(%s)" (eq $failure "Fail")) $strict | quote }}
{{- end }}
{{- if include "gpu-islands.dra" . }}
  # An allocation cannot be changed once it is stored, so none may slip through.
  - name: claims.gpu-islands.io
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    clientConfig:
      service: {name: gpu-islands-webhook, namespace: {{ .Release.Namespace | quote }}, path: /claims}
    rules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims/status], operations: [UPDATE]}
    matchConditions:
      - name: by-our-scheduler
        expression: {{ printf "request.userInfo.username == 'system:serviceaccount:%s:gpu-islands-scheduler'" .Release.Namespace | quote }}
      - name: first-allocation-of-gpus
        expression: >-
          !oldObject.?status.?allocation.hasValue() &&
          object.?status.?allocation.?devices.?results.orValue([]).exists(r, r.driver == 'gpu.nvidia.com')
{{- end }}
{{- if include "gpu-islands.kueue" . }}
  - name: workloads.gpu-islands.io
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service: {name: gpu-islands-webhook, namespace: {{ .Release.Namespace | quote }}, path: /workloads}
    rules:
      - {apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [workloads], operations: [CREATE, UPDATE]}
    {{- with .Values.webhook.namespaceSelector }}
    namespaceSelector: {{- toYaml . | nindent 6 }}
    {{- end }}
    matchConditions:
      - name: not-admitted
        expression: "!has(object.status) || !has(object.status.admission)"
{{- end }}
{{- end }}
