package offer

import (
	"slices"

	settings "github.com/gpu-islands/gpu-islands/internal/node/config"
)

// Prefer chooses among slices or replicas, which have no links to go by. The answer includes given, and is short if too few are free.
func (o *Offer) Prefer(resource string, free, given []Device, size int) (ids []string) {
	for _, device := range given {
		ids = append(ids, device.ID)
	}
	free = slices.DeleteFunc(slices.Clone(free), func(d Device) bool { return slices.Contains(ids, d.ID) })
	used := map[string]int{}
	for _, device := range o.Resources[resource] {
		used[device.UUID]++
	}
	for _, device := range free {
		used[device.UUID]--
	}
	for len(ids) < size && len(free) > 0 {
		best := slices.MinFunc(free, func(a, b Device) int {
			if o.Settings.SharingPolicy == settings.Packed {
				a, b = b, a
			}
			return used[a.UUID] - used[b.UUID]
		})
		ids, free = append(ids, best.ID), slices.DeleteFunc(free, func(d Device) bool { return d.ID == best.ID })
		used[best.UUID]++
	}
	return ids
}
