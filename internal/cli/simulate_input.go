package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gpu-islands/gpu-islands/internal/joblog"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/simulate"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const maxKindCount = 100_000

// parseKind reads one entry of --fleet. A file's name may hold "=".
func parseKind(entry string) (source string, nodes int, err error) {
	at := strings.LastIndexByte(entry, '=')
	nodes, err = strconv.Atoi(strings.TrimSpace(entry[at+1:]))
	if at < 1 || err != nil || nodes < 1 || nodes > maxKindCount {
		return "", 0, fmt.Errorf("--fleet has %.80q: use KIND=COUNT, such as dgx1-v100=10, with 1 to %d nodes", entry, maxKindCount)
	}
	return strings.TrimSpace(entry[:at]), nodes, nil
}

// readFleet reads the entries of --fleet or, without any, the cluster. It describes the fleet in doc.
func (a *app) readFleet(ctx context.Context, entries []string, doc *simulationDoc) (simulate.Fleet, error) {
	var kinds []simulate.Kind
	for _, entry := range entries {
		source, nodes, _ := parseKind(entry) // checked with the flags
		t, name, err := a.readSource(source)
		if err != nil {
			return nil, err
		}
		kinds = append(kinds, simulate.Kind{Name: name, Topology: t, Count: nodes})
	}
	if len(entries) == 0 {
		s, err := a.readCluster(ctx, "")
		if err != nil {
			return nil, fmt.Errorf("%w (to simulate without a cluster, pass --fleet)", err)
		}
		var left int
		if kinds, left = s.kinds(); len(kinds) == 0 {
			return nil, errors.New("no node has published whole, healthy GPUs: install the plugin, if only with plugin.publishOnly, or pass --fleet")
		}
		if left > 0 {
			a.warn("leaving out " + count(left, "node") + " without a topology or without whole, healthy GPUs")
		}
	}
	fleet := simulate.NewFleet(kinds)
	doc.Nodes, doc.GPUs = len(fleet), fleet.GPUs()
	for _, kind := range kinds {
		doc.Fleet = append(doc.Fleet, kindDoc{Name: kind.Name, Nodes: kind.Count, GPUs: kind.Topology.Len()})
	}
	return fleet, nil
}

// kinds groups the nodes by their whole, healthy GPUs, and names each group after its first node.
func (s *snapshot) kinds() (kinds []simulate.Kind, leftOut int) {
	var shapes []placement.Node
	for _, node := range s.nodes {
		view := s.Survey(node.Name)
		shape := placement.Node{Allocator: view.Allocator, Healthy: view.Healthy}
		switch known := slices.Index(shapes, shape); {
		case view.Healthy == 0:
			leftOut++
		case known >= 0:
			kinds[known].Count++
		default:
			shapes = append(shapes, shape)
			kinds = append(kinds, simulate.Kind{Name: "like " + node.Name, Topology: only(view.Allocator.Topology(), view.Healthy), Count: 1})
		}
	}
	return kinds, leftOut
}

// only returns a topology of just these GPUs.
func only(t *topology.Topology, gpus topology.Set) *topology.Topology {
	kept := gpus.Indexes()
	spec := topology.Spec{Links: topology.Matrix(len(kept), func(i, j int) topology.Link { return t.Link(kept[i], kept[j]) })}
	for _, i := range kept {
		spec.GPUs = append(spec.GPUs, t.GPU(i))
	}
	part, _ := topology.New(spec) // any part of a valid one is valid
	return part
}

// readJobs reads --trace, or makes jobs up for the fleet. It describes them in doc.
func (a *app) readJobs(f simulateFlags, fleet simulate.Fleet, doc *simulationDoc) ([]joblog.Job, error) {
	var data []byte
	var err error
	switch doc.Trace = f.trace; f.trace {
	case "":
		doc.Load = f.load
		return simulate.MadeUp(f.jobs, fleet, f.load, f.options.Seed)
	case "-":
		doc.Trace = "standard input"
		data, err = io.ReadAll(a.streams.In)
	default:
		data, err = os.ReadFile(f.trace)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the job log: %w", err)
	}
	trace, err := joblog.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", doc.Trace, err)
	}
	for _, warning := range trace.Warnings {
		a.warn(doc.Trace + ": " + warning)
	}
	return trace.Jobs, nil
}
