package cluster

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// Defaults are the cluster's settings for placement.
type Defaults struct {
	Policy  names.Policy
	MaxWait names.MaxWait
	// LossWeight is passed to [placement.Scores].
	LossWeight int
	EvictFor   names.EvictFor
	// FabricLevels is passed to [State.SetLevels].
	FabricLevels []string
}

// ParseDefaults reads the data of the ConfigMap in which the chart publishes the extender's settings.
func ParseDefaults(data map[string]string) (defaults Defaults, err error) {
	if defaults.Policy, err = names.ParsePolicy(data["policy"]); err != nil {
		return defaults, err
	}
	if defaults.MaxWait, err = names.ParseMaxWait(data["maxWait"]); err != nil {
		return defaults, err
	}
	if defaults.LossWeight, err = strconv.Atoi(data["lossWeight"]); err != nil {
		return defaults, fmt.Errorf("lossWeight: %w", err)
	}
	defaults.FabricLevels = strings.FieldsFunc(data["fabricLevels"], func(r rune) bool { return r == ',' })
	if err := CheckLevels(defaults.FabricLevels); err != nil {
		return defaults, fmt.Errorf("fabricLevels: %w", err)
	}
	return defaults, nil
}

// PassesThrough reads the switch on that ConfigMap.
func PassesThrough(defaults *corev1.ConfigMap) bool {
	on, _ := strconv.ParseBool(defaults.Annotations[names.PassThroughAnnotation]) // anything else is off
	return on
}

// Request returns all that placement needs to know of a pod that first found no node at the given time, if ever.
func (s *State) Request(pod *corev1.Pod, defaults Defaults, turnedAway time.Time) (placement.Request, error) {
	request, err := gpupod.Request(pod, defaults.Policy)
	if err != nil {
		return request, err
	}
	if _, err := gpupod.MaxWait(pod, defaults.MaxWait); err != nil {
		return request, err
	}
	request.Expired = Expired(pod, defaults, turnedAway)
	request.Linkable = request.GPUs > 1 && s.Linkable(pod, request)
	return request, nil
}

// Expired reports whether the pod has a valid max-wait that has run out. One of "0s" always has.
func Expired(pod *corev1.Pod, defaults Defaults, turnedAway time.Time) bool {
	maxWait, _ := gpupod.MaxWait(pod, defaults.MaxWait)
	return maxWait.IsSet && (maxWait.Limit == 0 || !turnedAway.IsZero() && time.Since(turnedAway) >= maxWait.Limit)
}

// TurnedAway returns when, by its status, the pod first found no node, or zero.
func TurnedAway(pod *corev1.Pod) time.Time {
	if condition, ok := gpupod.Unschedulable(pod); ok && !condition.LastTransitionTime.IsZero() {
		return condition.LastTransitionTime.Add(time.Second) // it was rounded down, and a wait must not end early
	}
	return time.Time{}
}
