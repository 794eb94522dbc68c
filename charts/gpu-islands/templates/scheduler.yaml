{{- $component := list . "scheduler" }}
{{- $config := include "gpu-islands.schedulerConfig" . }}
{{- if ne (list .Values.extender.port .Values.webhook.port 9411 10259 | toStrings | uniq | len) 4 }}
{{- fail "extender.port and webhook.port must differ from each other, and from 9411 and 10259" }}
{{- end }}
{{- if and (not (include "gpu-islands.ownScheduler" .)) (lookup "apps/v1" "Deployment" .Release.Namespace "gpu-islands-scheduler") }}
{{- fail (printf "changing the mode to %s would strand the pods that name the scheduler gpu-islands; run helm uninstall first" .Values.mode) }}
{{- end }}
{{- if and (ne .Values.mode "extender") (lookup "apps/v1" "DaemonSet" .Release.Namespace "gpu-islands-extender") }}
{{- fail (printf "changing the mode to %s would leave kube-scheduler calling an extender that is gone; run helm uninstall first" .Values.mode) }}
{{- end }}
{{- if not (include "gpu-islands.observes" .) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-islands-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpu-islands.labels" $component | nindent 4 }}
data:
  config.yaml: | {{- $config | nindent 4 }}
{{- if include "gpu-islands.ownScheduler" . }}
{{- $tag := .Values.scheduler.image.tag | default (include "gpu-islands.schedulerVersion" .) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-islands-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpu-islands.labels" $component | nindent 4 }}
spec:
  replicas: {{ .Values.scheduler.replicas | int }}
  selector:
    matchLabels: {{- include "gpu-islands.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gpu-islands.labels" $component | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum $config | quote }}
    spec:
      serviceAccountName: gpu-islands-scheduler
      {{- include "gpu-islands.extenderPod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "gpu-islands.selector" $component | nindent 14 }}
      containers:
        {{- include "gpu-islands.extenderContainer" . | nindent 8 }}
        - name: kube-scheduler
          {{- include "gpu-islands.image" (list . (dict "repository" .Values.scheduler.image.repository "tag" $tag)) | nindent 10 }}
          command:
            - kube-scheduler
            - --config=/etc/gpu-islands/config.yaml
            {{- with include "gpu-islands.schedulerGates" . }}
            - {{ print "--feature-gates=" . | quote }}
            {{- end }}
            # The lookup would need a role in kube-system, and serves only client certificates.
            - --authentication-skip-lookup
            {{- range .Values.scheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.scheduler.resources | nindent 12 }}
          # This asks the extender. Without that, kube-scheduler can place no GPU pod, and has to give up the lease.
          livenessProbe:
            httpGet: {path: /healthz, port: 9411}
            failureThreshold: 5
            initialDelaySeconds: 15
            timeoutSeconds: 5
          # A roll must not replace a working scheduler with one that rejects its profile.
          readinessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            periodSeconds: 5
          {{- include "gpu-islands.hardened" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/gpu-islands, readOnly: true}
      volumes:
        - name: config
          configMap: {name: gpu-islands-scheduler}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gpu-islands-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpu-islands.labels" $component | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "gpu-islands.selector" $component | nindent 6 }}
{{- else }}
---
# One beside each of the cluster's kube-schedulers, on the loopback that they share.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpu-islands-extender
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpu-islands.labels" $component | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "gpu-islands.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gpu-islands.labels" $component | nindent 8 }}
    spec:
      serviceAccountName: gpu-islands-scheduler
      hostNetwork: true
      {{- if not .Values.controlPlane.nodeSelector }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      {{- end }}
      {{- include "gpu-islands.extenderPod" . | nindent 6 }}
      containers: {{- include "gpu-islands.extenderContainer" . | nindent 8 }}
{{- end }}
{{- end }}
