{{- $component := list . "scheduler" }}
{{- $config := include "gpu-islands.schedulerConfig" . }}
{{- if ne (list .Values.extender.port .Values.webhook.port 9411 10259 | toStrings | uniq | len) 4 }}
{{- fail "extender.port and webhook.port must differ from each other, and from 9411 and 10259" }}
{{- end }}
{{- if and (not (include "gpu-islands.ownScheduler" .)) (lookup "apps/v1" "Deployment" .Release.Namespace "gpu-islands-scheduler") }}
{{- fail (printf "changing the mode to %s would strand the pods that name the scheduler gpu-islands; run helm uninstall first" .Values.mode) }}
{{- end }}
{{- if include "gpu-islands.observes" . }}
{{- if lookup "apps/v1" "DaemonSet" .Release.Namespace "gpu-islands-extender" }}
{{- fail "changing the mode to observe would leave kube-scheduler calling an extender that is gone; run helm uninstall first" }}
{{- end }}
{{- else }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-islands-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpu-islands.labels" $component | nindent 4 }}
data:
  config.yaml: | {{- $config | nindent 4 }}
{{- if include "gpu-islands.ownScheduler" . }}
{{- /* EKS and GKE add suffixes to the version that no image has, and Argo CD may leave the patch number out.
AKS numbers its own patches from 100. */}}
{{- $version := semver .Capabilities.KubeVersion.Version }}
{{- $patch := ternary 0 $version.Patch (ge $version.Patch 100) }}
{{- $tag := .Values.scheduler.image.tag | default (printf "v%d.%d.%d" $version.Major $version.Minor $patch) }}
{{- $minor := regexFind "1\\.[0-9]+" (toString $tag) | default (printf "1.%d" $version.Minor) }}
{{- /* With it, a pod can stay parked for five minutes after its victims have gone. A later release may lock it. */}}
{{- $gates := ternary (dict "SchedulerAsyncPreemption" false) (dict) (semverCompare ">=1.33.0 <1.38.0" (print $minor ".0")) }}
{{- /* It is on by default from 1.36. */}}
{{- if and (include "gpu-islands.dra" .) (semverCompare "<1.36.0" (print $minor ".0")) }}{{ $_ := set $gates "DRAExtendedResource" true }}{{ end }}
{{- range $name, $on := .Values.scheduler.featureGates }}{{ $_ := set $gates $name $on }}{{ end }}
{{- /* The extender keeps the gangs of PodGroups. A kube-scheduler that kept them too would not ask it about every member. */}}
{{- if semverCompare ">=1.36.0" (print $minor ".0") }}
{{- range $name := keys $gates }}{{ if regexMatch "Workload|Gang|PodGroup" $name }}{{ $_ := unset $gates $name }}{{ end }}{{ end }}
{{- end }}
{{- $gateList := list }}
{{- range $name, $on := $gates }}{{ $gateList = append $gateList (printf "%s=%t" $name $on) }}{{ end }}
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
            {{- with $gateList }}
            - {{ print "--feature-gates=" (join "," .) | quote }}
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
