package snapshot

import "maps"

// Quota is what a ResourceQuota has left.
type Quota struct {
	// Covers picks the pods that are within its scopes.
	Covers Selector
	Left   Resources
}

// Admits returns how many more pods like this one the quota lets its namespace create, up to a limit.
func (q Quota) Admits(pod *Pod, limit int) int {
	if !q.Covers(pod) {
		return limit
	}
	for name, left := range q.Left {
		if request := pod.Requests[name]; request > 0 {
			limit = int(min(int64(limit), max(left, 0)/request))
		}
	}
	return limit
}

// Less returns the quota after so many pods like this one have been created.
func (q Quota) Less(pod *Pod, count int) Quota {
	if !q.Covers(pod) {
		return q
	}
	q.Left = maps.Clone(q.Left)
	for name := range q.Left {
		q.Left[name] -= int64(count) * pod.Requests[name]
	}
	return q
}
