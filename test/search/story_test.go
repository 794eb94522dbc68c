package search

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// story is a cluster and all that its users do to it.
type story struct {
	Nodes     []nodeSpec
	Workloads []workloadSpec
	Actions   []action
}

// nodeSpec describes a node of 16 CPUs.
type nodeSpec struct {
	Name, Preset, Zone string
	// DRA is true if a DRA driver serves its GPUs, and not the device plugin.
	DRA bool
}

type workloadKind string

const (
	barePod workloadKind = "pod"
	// sweep is an Indexed Job whose pods show no sign of talking to each other.
	sweep workloadKind = "sweep"
	// declaredGang is a Job whose pods state the size of their gang.
	declaredGang workloadKind = "declared-gang"
	// inferredGang is an Indexed Job with a subdomain.
	inferredGang workloadKind = "inferred-gang"
	deployment   workloadKind = "deployment"
	statefulSet  workloadKind = "statefulset"
)

func (k workloadKind) isService() bool { return k == deployment || k == statefulSet }
func (k workloadKind) isGang() bool    { return k == declaredGang || k == inferredGang }

// workloadSpec describes pods that all ask for the same. The zero value of a field asks for nothing.
type workloadSpec struct {
	Name       string
	Kind       workloadKind
	At         time.Duration
	Replicas   int
	GPUs, CPUs int
	Priority   int32
	// Policy is empty for auto.
	Policy string
	// Runs is how long a pod works. A gang works only while it is whole, and a service never ends.
	Runs time.Duration
	// Stops is how long a deleted pod takes to go. That is within its grace period.
	Stops time.Duration
	// Lag is how long the controller takes to replace a pod.
	Lag time.Duration

	// Claim is true if the pods ask for their GPUs through ResourceClaims.
	Claim bool
	// Zone is required by node affinity, and VolumeZone by a PersistentVolume.
	Zone, VolumeZone string
	// Near names a workload whose zone the pods require, and Avoids one whose nodes they refuse.
	Near, Avoids string
	// SpreadOver is the topology key of a hard spread.
	SpreadOver string

	// Surges is true for maxSurge: 1 and maxUnavailable: 0, and false for the reverse.
	Surges bool
	// Budget is the maxUnavailable of a PodDisruptionBudget.
	Budget string
	// Kueue is true if Kueue has admitted the Job. Deadline is the Job's activeDeadlineSeconds.
	Kueue    bool
	Deadline time.Duration
}

type verb string

const (
	rollOut         verb = "roll out"
	scaleUp         verb = "scale up"
	deletePod       verb = "delete a pod of"
	drain           verb = "drain"
	loseNode        verb = "lose"
	restartExtender verb = "restart the extender"
)

// action is done to the workload or the node that Target names. Without such a target it does nothing.
type action struct {
	At     time.Duration
	Verb   verb
	Target string
}

func (s story) clone() story {
	return story{slices.Clone(s.Nodes), slices.Clone(s.Workloads), slices.Clone(s.Actions)}
}

func (s story) String() string {
	var lines []string
	for _, n := range s.Nodes {
		lines = append(lines, "node "+setFields(n))
	}
	for _, w := range s.Workloads {
		lines = append(lines, "workload "+setFields(w))
	}
	for _, a := range s.Actions {
		lines = append(lines, fmt.Sprintf("at %v, %s %s", a.At, a.Verb, a.Target))
	}
	return strings.Join(lines, "\n")
}

// setFields lists the fields of a struct that are not zero.
func setFields(spec any) string {
	var fields []string
	for field, value := range reflect.ValueOf(spec).Fields() {
		if !value.IsZero() {
			fields = append(fields, fmt.Sprintf("%s=%v", field.Name, value))
		}
	}
	return strings.Join(fields, " ")
}
