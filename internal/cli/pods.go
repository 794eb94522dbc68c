package cli

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

func (a *app) podsCommand() *cobra.Command {
	var allNamespaces bool
	cmd := &cobra.Command{
		Use:   "pods",
		Short: "List GPU pods with their GPUs and how well those are linked",
		Example: `  # Every GPU pod that is pending or running
  kubectl islands pods

  # One namespace, with each pod's policy and scheduler
  kubectl islands pods -n research -o wide`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "list every namespace, as is done anyway without --namespace")
	output := addFormatFlag(cmd)
	cmd.RunE = a.run(func(cmd *cobra.Command, _ []string) error {
		s, err := a.readCluster(cmd.Context(), "")
		if err != nil {
			return err
		}
		doc := &podsDoc{Pods: []podDoc{}}
		for _, pod := range s.pods {
			if namespace := *a.kube.Namespace; allNamespaces || namespace == "" || namespace == pod.Namespace {
				doc.Pods = append(doc.Pods, s.podDoc(pod))
			}
		}
		return a.output(output.format, doc)
	})
	return cmd
}

type podsDoc struct {
	Pods []podDoc `json:"pods"`
}

// podDoc is a GPU pod. It has no GPUs until it is bound, or on another plugin's node.
type podDoc struct {
	Namespace string          `json:"namespace"`
	Name      string          `json:"name"`
	Phase     corev1.PodPhase `json:"phase"`
	Node      string          `json:"node,omitempty"`
	Requested int             `json:"requested"`
	Scheduler string          `json:"scheduler"`
	// Policy is the pod's own annotation.
	Policy string        `json:"policy,omitempty"`
	Basis  cluster.Basis `json:"basis,omitempty"`
	setDoc
}

// setDoc is a set of GPUs, and how well it is joined.
type setDoc struct {
	GPUs    []int  `json:"gpus"`
	Quality string `json:"quality,omitempty"`
	// Bottleneck is the narrowest NVLink or, in a split set, the worst PCIe level.
	Bottleneck     string `json:"bottleneck,omitempty"`
	BottleneckMBps int    `json:"bottleneckMBps,omitempty"`

	quality topology.Quality
	link    topology.Link
}

func newSetDoc(t *topology.Topology, set topology.Set) setDoc {
	doc := setDoc{GPUs: set.Indexes()}
	if set == 0 {
		return doc
	}
	doc.quality = t.Quality(set)
	doc.Quality = doc.quality.String()
	if set.Len() == 1 {
		return doc
	}
	if doc.link, _ = t.Bottleneck(set); doc.quality == topology.Split {
		doc.link = topology.Link{Kind: t.WorstPath(set)}
	}
	doc.Bottleneck, doc.BottleneckMBps = doc.link.String(), int(doc.link.Bandwidth)
	return doc
}

func (d setDoc) bottleneckText() string {
	switch {
	case d.Bottleneck == "":
		return ""
	case d.quality == topology.Split:
		return "PCIe (" + d.Bottleneck + ")"
	}
	return linkText(d.link)
}

func (d setDoc) qualityCell() []cell {
	switch d.quality {
	case topology.Split:
		return cells(bad, "split (!)")
	case topology.Connected:
		return cells(caution, d.Quality)
	default:
		return cells(good, d.Quality)
	}
}

func (s *snapshot) podDoc(pod *corev1.Pod) podDoc {
	doc := podDoc{
		Namespace: pod.Namespace, Name: pod.Name, Phase: pod.Status.Phase, Node: pod.Spec.NodeName, Requested: gpupod.GPUs(pod),
		Scheduler: pod.Spec.SchedulerName, Policy: pod.Annotations[names.PolicyAnnotation], setDoc: newSetDoc(nil, 0),
	}
	if assignment, ok := s.assignments(doc.Node)[pod.UID]; ok {
		doc.Basis, doc.setDoc = assignment.Basis, newSetDoc(s.Topology(doc.Node), assignment.GPUs)
	}
	return doc
}

func (d podDoc) gpusText() string {
	if text := topology.FormatList(d.GPUs); text == "" || d.Basis == cluster.Held {
		return text
	}
	return fmt.Sprintf("%s (%s)", topology.FormatList(d.GPUs), d.Basis)
}

func (d *podsDoc) print(out *terminal, wide bool) {
	if len(d.Pods) == 0 {
		out.line(plain("No GPU pods are pending or running."))
		return
	}
	rows := [][]cell{cells(heading, "NAMESPACE", "POD", "NODE", "REQUESTED", "GPUS", "QUALITY", "BOTTLENECK")}
	if wide {
		rows[0] = append(rows[0], cells(heading, "PHASE", "POLICY", "SCHEDULER")...)
	}
	split, waiting := 0, 0
	for _, pod := range d.Pods {
		quality := pod.qualityCell()
		switch {
		case pod.quality == topology.Split:
			split++
		case pod.Node == "":
			waiting++
			quality = cells(caution, "waiting")
		case pod.Quality == "":
			quality = cells(faint, "unknown")
		}
		row := slices.Concat(cells(normal, pod.Namespace, pod.Name, pod.Node, strconv.Itoa(pod.Requested), pod.gpusText()), quality, cells(normal, pod.bottleneckText()))
		if wide {
			row = append(row, cells(normal, string(pod.Phase), pod.Policy, pod.Scheduler)...)
		}
		rows = append(rows, row)
	}
	out.table(rows)
	out.line()
	out.line(plain(fmt.Sprintf("%s: %d split, %d waiting.", count(len(d.Pods), "GPU pod"), split, waiting)))
}
