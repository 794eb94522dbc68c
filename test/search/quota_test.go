package search

import corev1 "k8s.io/api/core/v1"

var refusedByQuota = mustOccur("the quota refuses a pod")

func quotaObject(gpus int) *corev1.ResourceQuota {
	quota := &corev1.ResourceQuota{ObjectMeta: metaOf(limitedNamespace, "gpus")}
	quota.Spec.Hard = corev1.ResourceList{quotaResource: quantity(gpus)}
	quota.Status.Hard = quota.Spec.Hard
	quota.Status.Used = corev1.ResourceList{quotaResource: quantity(0)}
	return quota
}

// isUnderQuota reports whether a quota counts the workload's GPUs.
func (c *cluster) isUnderQuota(load *workload) bool {
	return c.quota != nil && load.Limited && !load.Claim
}

// quotaLeft returns how many more GPUs the pods of [limitedNamespace] may request.
func (c *cluster) quotaLeft() int {
	hard := c.quota.Status.Hard[quotaResource]
	used := c.quota.Status.Used[quotaResource]
	return int(hard.Value() - used.Value())
}

// admits reports whether the workload may create a pod of so many GPUs.
func (c *cluster) admits(load *workload, gpus int) bool {
	if !c.isUnderQuota(load) || gpus <= c.quotaLeft() {
		return true
	}
	if !load.wasRefused {
		load.wasRefused = true
		c.logf("the quota refuses a pod of %s", load.Name)
		c.counts[refusedByQuota]++
	}
	return false
}

// charge adds to the quota's usage. A pod counts from its creation until it has gone.
func (c *cluster) charge(load *workload, gpus int) {
	if !c.isUnderQuota(load) || gpus == 0 {
		return
	}
	update(c, &c.quota, func(quota *corev1.ResourceQuota) {
		used := quota.Status.Used[quotaResource]
		used.Add(quantity(gpus))
		quota.Status.Used[quotaResource] = used
	})
}
