package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// explainDoc says where a pod can go.
type explainDoc struct {
	Pod       string       `json:"pod,omitempty"`
	Requested int          `json:"requested"`
	Policy    names.Policy `json:"policy,omitempty"`
	Summary   string       `json:"summary"`
	// SchedulerMessage is what kube-scheduler last wrote to the pod's status.
	SchedulerMessage string `json:"schedulerMessage,omitempty"`
	// Nodes come best first: those that accept by score, then those with the fewest pods in the way.
	Nodes  []verdictDoc `json:"nodes"`
	Advice []string     `json:"advice"`
}

// verdictDoc is one node's answer.
type verdictDoc struct {
	Name     string `json:"name"`
	Accepted bool   `json:"accepted"`
	Score    int64  `json:"score"`
	Reason   string `json:"reason,omitempty"`
	setDoc
	// InTheWay are the fewest pods whose end would free GPUs that the pod accepts.
	InTheWay []podDoc `json:"inTheWay,omitempty"`
	// Short is a resource other than GPUs of which the node would still have too little then.
	Short corev1.ResourceName `json:"short,omitempty"`
}

func (s *snapshot) explain(pod *corev1.Pod, defaults cluster.Defaults) *explainDoc {
	doc := &explainDoc{Requested: gpupod.GPUs(pod), Nodes: []verdictDoc{}, Advice: []string{}}
	if pod.Name != "" {
		doc.Pod = podName(pod)
	}
	if doc.Summary = s.settled(pod); doc.Summary != "" {
		return doc
	}
	if condition, ok := gpupod.Unschedulable(pod); ok {
		doc.SchedulerMessage = condition.Message
	}
	request, err := s.Request(pod, defaults, cluster.TurnedAway(pod))
	if err != nil {
		doc.Summary, doc.Advice = "No node takes it until an annotation is corrected.", []string{"Correct the " + err.Error() + "."}
		return doc
	}
	doc.Policy, _ = request.PolicyOn("") // both the pod's and the default have been checked
	s.SetLevels(defaults.FabricLevels)
	doc.Nodes = s.verdicts(pod, request, defaults.LossWeight)

	switch accepted := countAccepted(doc.Nodes); {
	case len(doc.Nodes) == 0:
		doc.Summary = "The cluster has no GPU nodes."
	case accepted > 0:
		doc.Summary = fmt.Sprintf("It fits on %d of %s now.", accepted, count(len(doc.Nodes), "GPU node"))
	default:
		doc.Summary = "No node takes it now."
		doc.Advice = s.advice(pod, request, defaults, doc)
	}
	for _, gate := range pod.Spec.SchedulingGates {
		doc.Advice = append(doc.Advice, fmt.Sprintf("It is not scheduled until its gate %s is removed.", gate.Name))
	}
	if pod.Spec.SchedulerName != names.Project {
		doc.Advice = append(doc.Advice, fmt.Sprintf("Its scheduler is %s. Unless that one calls the extender, these verdicts apply only to a new pod with schedulerName %s.",
			pod.Spec.SchedulerName, names.Project))
	}
	return doc
}

// settled describes a pod for which there is nothing to decide. It is empty for any other.
func (s *snapshot) settled(pod *corev1.Pod) string {
	switch node := pod.Spec.NodeName; {
	case gpupod.GPUs(pod) == 0:
		return fmt.Sprintf("It asks for no %s, so %s has no say in its placement.", names.GPUResource, names.Project)
	case pod.Status.Phase == corev1.PodSucceeded, pod.Status.Phase == corev1.PodFailed:
		return strings.TrimSpace(fmt.Sprintf("It has ended (%s), and holds no GPUs. %s", pod.Status.Phase, pod.Status.Message))
	case node == "":
		return ""
	}
	assignment := s.assignments(pod.Spec.NodeName)[pod.UID]
	if assignment.GPUs == 0 {
		return fmt.Sprintf("It is on %s, where its GPUs are not known.", pod.Spec.NodeName)
	}
	verb := map[cluster.Basis]string{cluster.Held: "holds", cluster.Promised: "is promised", cluster.Expected: "is expected to get"}[assignment.Basis]
	return fmt.Sprintf("It is on %s, and %s %s.", pod.Spec.NodeName, verb, describe.Set(s.Topology(pod.Spec.NodeName), assignment.GPUs))
}

func countAccepted(verdicts []verdictDoc) (accepted int) {
	for _, v := range verdicts {
		if v.Accepted {
			accepted++
		}
	}
	return accepted
}

// judge asks as kube-scheduler does: a node that fails its own filters is refused whatever the extender says.
func (s *snapshot) judge(pod *corev1.Pod, request placement.Request) []*placement.Verdict {
	verdicts, requests := make([]*placement.Verdict, len(s.nodes)), gpupod.Requests(pod)
	for i, obstacle := range s.Obstacles(pod, s.nodes) {
		name := s.nodes[i].Name
		view := s.View(name)
		verdicts[i] = s.Judge(pod.UID, request, []string{name})[0]
		// A fault explains more than the missing allocatable GPUs that it leads to.
		if obstacle != "" && view.Fault == "" {
			verdicts[i] = &placement.Verdict{Reason: obstacle, Permanent: true}
		} else if short := cluster.Shortfall(requests, s.spare[name]); short != "" && verdicts[i].Tier != placement.Refused {
			verdicts[i] = &placement.Verdict{Reason: "other pods leave too little " + string(short)}
		}
	}
	return verdicts
}

func (s *snapshot) verdicts(pod *corev1.Pod, request placement.Request, lossWeight int) []verdictDoc {
	verdicts := s.judge(pod, request)
	docs := make([]verdictDoc, len(verdicts))
	nodes := make([]string, len(s.nodes))
	for i, node := range s.nodes {
		nodes[i] = node.Name
	}
	standings := s.Standings(pod.UID, request, nodes, verdicts)
	for i, score := range placement.Scores(verdicts, standings, lossWeight) {
		v, name := verdicts[i], s.nodes[i].Name
		view := s.View(name)
		docs[i] = verdictDoc{Name: name, Accepted: v.Tier != placement.Refused, Score: score, Reason: v.Reason, setDoc: newSetDoc(nil, 0)}
		switch {
		case view.Allocator == nil && docs[i].Accepted && view.Shared != 0:
			docs[i].Quality, docs[i].Reason = "unknown", "the node serves MIG slices or replicas"
		case view.Allocator == nil && docs[i].Accepted:
			docs[i].Quality, docs[i].Reason = "unknown", "another device plugin chooses the GPUs"
		case docs[i].Accepted:
			docs[i].setDoc = newSetDoc(s.Topology(name), v.Choice.GPUs)
		case !v.Permanent && view.Allocator != nil:
			docs[i].InTheWay, docs[i].Short = s.inTheWay(name, pod, request)
		}
	}
	hope := func(v verdictDoc) int {
		if v.Accepted {
			return -int(v.Score)
		}
		return cmp.Or(len(v.InTheWay), topology.MaxGPUs+1)
	}
	slices.SortStableFunc(docs, func(a, b verdictDoc) int { return hope(a) - hope(b) })
	return docs
}

func (s *snapshot) inTheWay(node string, waiting *corev1.Pod, request placement.Request) (blockers []podDoc, short corev1.ResourceName) {
	pods, assignments := s.podsOn[node], s.assignments(node)
	var eviction placement.Eviction
	for _, pod := range pods {
		eviction.Tenants = append(eviction.Tenants, placement.Tenant{GPUs: assignments[pod.UID].GPUs})
	}
	fewest, _, _ := eviction.Victims(s.View(node), request)
	needs := gpupod.Requests(waiting)
	delete(needs, names.GPUResource)
	for _, i := range fewest {
		blockers = append(blockers, s.podDoc(pods[i]))
		gpupod.Subtract(needs, gpupod.Requests(pods[i]))
	}
	return blockers, cluster.Shortfall(needs, s.spare[node])
}
