package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// SetClaim adds or replaces a PersistentVolumeClaim.
func (c *Cache) SetClaim(claim *corev1.PersistentVolumeClaim) {
	defer c.change()()
	c.claims[placement.ClaimID(client.ObjectKeyFromObject(claim))], c.last.Volumes = claim.Spec.VolumeName, nil
}

// RemoveClaim forgets a PersistentVolumeClaim.
func (c *Cache) RemoveClaim(claim *corev1.PersistentVolumeClaim) {
	defer c.change()()
	delete(c.claims, placement.ClaimID(client.ObjectKeyFromObject(claim)))
	c.last.Volumes = nil
}

// SetVolume adds or replaces a PersistentVolume.
func (c *Cache) SetVolume(volume *corev1.PersistentVolume) {
	defer c.change()()
	modes := volume.Spec.AccessModes
	read := placement.Volume{
		OneNode: !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany),
	}
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		read.Reaches, read.Affinity = gpupod.NodeSelector(affinity.Required), affinity.Required.String()
	}
	c.volumes[volume.Name], c.last.Volumes = read, nil
}

// RemoveVolume forgets a PersistentVolume.
func (c *Cache) RemoveVolume(volume *corev1.PersistentVolume) {
	defer c.change()()
	delete(c.volumes, volume.Name)
	c.last.Volumes = nil
}

func (c *Cache) boundClaims() (bound map[placement.ClaimID]placement.Volume, unbound map[placement.ClaimID]bool) {
	bound, unbound = map[placement.ClaimID]placement.Volume{}, map[placement.ClaimID]bool{}
	for claim, volume := range c.claims {
		if volume != "" {
			bound[claim] = c.volumes[volume]
		} else {
			unbound[claim] = true
		}
	}
	return bound, unbound
}
