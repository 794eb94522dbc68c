{{/* The lowest release of the cluster's minor version that is known to be good. Early patches have known faults. */}}
{{- define "gpu-islands.lowestSchedulerVersion" -}}
{{- $goodPatches := dict "1.30" 14 "1.31" 14 "1.32" 13 "1.33" 13 "1.34" 10 "1.35" 7 "1.36" 3 "1.37" 2 }}
{{- $version := semver .Capabilities.KubeVersion.Version }}
{{- $minor := printf "%d.%d" $version.Major $version.Minor }}
{{- printf "v%s.%d" $minor (get $goodPatches $minor | default 0) }}
{{- end }}

{{/* The release of kube-scheduler that suits the cluster: its own, unless that is below the lowest good one.
EKS and GKE add suffixes to their versions that no image has, and AKS numbers its own patches from 100.
Argo CD before 3.3.3 leaves the patch number out, which reads as 0. */}}
{{- define "gpu-islands.schedulerVersion" -}}
{{- $lowest := semver (include "gpu-islands.lowestSchedulerVersion" .) }}
{{- $patch := (semver .Capabilities.KubeVersion.Version).Patch }}
{{- if ge $patch 100 }}{{ $patch = 0 }}{{ end }}
{{- printf "v%d.%d.%d" $lowest.Major $lowest.Minor (max $patch $lowest.Patch) }}
{{- end }}

{{/* The minor version of kube-scheduler, such as 1.34: that of the image's tag if it names one, or else the cluster's. */}}
{{- define "gpu-islands.schedulerMinor" -}}
{{- print .Values.scheduler.image.tag " " .Capabilities.KubeVersion.Version | regexFind "1\\.[0-9]+" }}
{{- end }}

{{/* The value of kube-scheduler's --feature-gates, which may be empty. */}}
{{- define "gpu-islands.schedulerGates" -}}
{{- $version := print (include "gpu-islands.schedulerMinor" .) ".0" }}
{{- $own := .Values.scheduler.featureGates | default dict }}
{{- $gates := dict }}
{{- /* With it, a pod can stay parked for five minutes after its victims have gone. A later release may lock it. */}}
{{- if semverCompare ">=1.33.0 <1.39.0" $version }}{{ $_ := set $gates "SchedulerAsyncPreemption" false }}{{ end }}
{{- /* Without it, pods that ask for nvidia.com/gpu never reach a DRA driver's nodes. It is on by default from 1.36.
It does nothing until a DeviceClass stands for a resource, which takes the same gate on the API server.
But it needs DRA itself, and no emulated version before 1.34 has it. */}}
{{- $flags := join " " .Values.scheduler.extraArgs }}
{{- $lacksDRA := or (not (dig "DynamicResourceAllocation" true $own)) (regexMatch "DynamicResourceAllocation=false|--emulated-version" $flags) }}
{{- if and (semverCompare ">=1.34.0 <1.36.0" $version) (or (include "gpu-islands.dra" .) (not $lacksDRA)) }}
{{- $_ := set $gates "DRAExtendedResource" true }}
{{- end }}
{{- range $name, $on := $own }}{{ $_ := set $gates $name $on }}{{ end }}
{{- /* The extender keeps the gangs of PodGroups. A kube-scheduler that kept them too would not ask it about every member. */}}
{{- if semverCompare ">=1.36.0" $version }}
{{- range $name := keys $gates }}{{ if regexMatch "Workload|Gang|PodGroup" $name }}{{ $_ := unset $gates $name }}{{ end }}{{ end }}
{{- end }}
{{- /* DRA is always on from 1.35. From 1.38, kube-scheduler does not know the gate, and would not start. */}}
{{- if semverCompare ">=1.38.0" $version }}{{ $_ := unset $gates "DynamicResourceAllocation" }}{{ end }}
{{- $list := list }}
{{- range $name, $on := $gates }}{{ $list = append $list (printf "%s=%t" $name $on) }}{{ end }}
{{- join "," $list }}
{{- end }}
