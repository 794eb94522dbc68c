package joblog

import (
	"fmt"
	"strings"
)

// shape returns a row's [Job.GPUs] and [Job.Parts].
func (h *header) shape(r record) (gpus, parts int, err error) {
	allocationIn := func(role role) (allocation, error) {
		return parseCell(h, r, role, func(cell string) (allocation, error) { return h.parseAllocation(role, cell) })
	}
	if isUnset(r[gpusColumn]) {
		return 0, 0, errNoCount
	}
	a, err := allocationIn(gpusColumn)
	switch {
	case err != nil:
		return 0, 0, err
	case a.hasSlices:
		return 0, 0, errSlices
	case a.gpus == 0:
		return 0, 0, errNoGPUs
	case h.has(podsColumn):
		return h.podsOf(r, a.gpus)
	case a.nodes > 0 && !h.named.namesShape(), isUnset(r[nodesColumn]):
		return a.gpus, a.nodes, nil
	}
	spread, err := allocationIn(nodesColumn)
	return a.gpus, spread.nodes, err
}

// podsOf is [header.shape] for a row whose pods each have so many GPUs.
func (h *header) podsOf(r record, each int) (gpus, pods int, err error) {
	pods, err = parseCell(h, r, podsColumn, h.parseCount)
	switch {
	case err != nil:
		return 0, 0, err
	case pods == 0:
		return 0, 0, errNoGPUs
	case each > maxJobSize/pods:
		return 0, 0, fmt.Errorf("%d pods of %d GPUs are more than the limit of %d GPUs", pods, each, maxJobSize)
	}
	return each * pods, pods, nil
}

// parseAllocation reads a cell of GPUs or of nodes, which is a number or a list of resources.
func (h *header) parseAllocation(r role, cell string) (a allocation, err error) {
	switch {
	case strings.ContainsAny(cell, "=:") || h.isSlurm && h.places[r] == h.places[gpusColumn]:
		return h.parseResources(cell, h.named.gpuID)
	case r == nodesColumn:
		a.nodes, err = h.parseCount(cell)
	default:
		a.gpus, err = h.parseCount(cell)
	}
	return a, err
}
