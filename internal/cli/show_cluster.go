package cli

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/describe"
)

// clusterDoc is every GPU node.
type clusterDoc struct {
	Nodes []*nodeDoc `json:"nodes"`
	// CouldStartLinked counts, for each size by itself, the pods that could get linked sets now.
	CouldStartLinked map[int]int `json:"couldStartLinked"`
}

func (s *snapshot) clusterDoc() *clusterDoc {
	doc := &clusterDoc{Nodes: []*nodeDoc{}, CouldStartLinked: map[int]int{}}
	for _, size := range cluster.PodSizes {
		doc.CouldStartLinked[size] = 0
	}
	for _, node := range s.nodes {
		n, view := s.nodeDoc(node), s.View(node.Name)
		doc.Nodes = append(doc.Nodes, n)
		if view.Allocator != nil && n.Closed == "" {
			for _, size := range cluster.PodSizes {
				doc.CouldStartLinked[size] += view.Allocator.Capacity(view.Free, size)
			}
		}
	}
	return doc
}

var stateMarks = map[gpuState]span{
	stateFree: {good, "○"}, stateBusy: {normal, "●"}, stateShared: {normal, "◐"}, stateUnhealthy: {bad, "✗"}, stateCordoned: {caution, "-"},
}

// legend leaves out the rarer states unless a GPU is in them.
func (d *clusterDoc) legend() (spans []span) {
	for i, state := range []gpuState{stateFree, stateBusy, stateUnhealthy, stateCordoned, stateShared} {
		if i < 3 || slices.ContainsFunc(d.Nodes, func(n *nodeDoc) bool { return n.count(state) > 0 }) {
			spans = append(spans, stateMarks[state], plain(" "+string(state)+"  "))
		}
	}
	return append(spans, plain("[ ] island"))
}

func (n *nodeDoc) count(state gpuState) (gpus int) {
	for _, gpu := range n.GPUs {
		if gpu.State == state {
			gpus++
		}
	}
	return gpus
}

// note says what most needs an admin's eye.
func (n *nodeDoc) note() []cell {
	i := slices.IndexFunc(n.GPUs, func(gpu gpuDoc) bool { return gpu.Reason != "" && gpu.State != stateCordoned })
	switch {
	case n.Closed != "":
		return cells(caution, n.Closed)
	case i >= 0:
		return cells(bad, fmt.Sprintf("GPU%d%s: %s", i, n.GPUs[i].sinceText(" since "), n.GPUs[i].Reason))
	case len(n.Warnings) > 0:
		return cells(caution, n.Warnings[0])
	case n.topology == nil || n.Observed:
		return cells(faint, "another plugin serves its "+count(n.Allocatable, "GPU"))
	}
	return cells(normal, "")
}

func (d *clusterDoc) print(out *terminal, wide bool) {
	if len(d.Nodes) == 0 {
		out.line(plain("The cluster has no GPU nodes."))
		return
	}
	header := []string{"NODE", "MODEL", "GPUS", "FREE", "LINKED-FREE"}
	if wide {
		header = append(header, "INTERCONNECT", "ISLANDS")
	}
	rows := [][]cell{cells(heading, append(header, "NOTE")...)}
	for _, n := range d.Nodes {
		rows = append(rows, n.row(wide))
	}
	out.table(rows)
	out.line()
	out.line(d.legend()...)
	out.line(plain(fmt.Sprintf("Could start linked now: %s of 2 GPUs, or %d of 4, or %d of 8.",
		count(d.CouldStartLinked[2], "pod"), d.CouldStartLinked[4], d.CouldStartLinked[8])))
}

func (n *nodeDoc) row(wide bool) []cell {
	row, islands := cells(normal, n.Name, n.Model, "", "", ""), ""
	if n.topology != nil {
		row[2], row[3], row[4] = n.marks(), cell{plain(fmt.Sprintf("%d/%d", n.count(stateFree), len(n.GPUs)))}, cell{plain(strconv.Itoa(n.LargestLinkedFree))}
		islands = describe.Islands(n.topology)
	}
	if wide {
		row = append(row, cells(normal, string(n.Interconnect), islands)...)
	}
	return append(row, n.note()...)
}

// marks draws each GPU's state, with brackets around islands.
func (n *nodeDoc) marks() (drawn cell) {
	for _, group := range groups(n.topology) {
		if group.Len() > 1 {
			drawn = append(drawn, plain("["))
		}
		for i := range group.All() {
			drawn = append(drawn, stateMarks[n.GPUs[i].State])
		}
		if group.Len() > 1 {
			drawn = append(drawn, plain("]"))
		}
	}
	return drawn
}
