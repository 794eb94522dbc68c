package snapshot

import "time"

const (
	// ReadyTime is kube-scheduler's longest back-off, and 5 s more. A waiter that has not taken its set by then
	// has a reason that only kube-scheduler knows, unless kube-scheduler was busy.
	ReadyTime = 15 * time.Second
	// NodeBackoff is how long pods of the waiter's shape then get no reservation on that node.
	NodeBackoff = 5 * time.Minute
	// ManyExpired is so many that the reason is unlikely to lie in the nodes. The shape then backs off on all of them.
	ManyExpired = 3
	// MostExpired is how many count. That backoff begins at NodeBackoff, and doubles with each further one.
	MostExpired = 7
)

// ExpiredReservation is a ready reservation that the waiter did not use.
type ExpiredReservation struct {
	Node string    `json:"node"`
	At   time.Time `json:"at"`
}

// BackoffUntil returns the end of the backoff that follows a waiter's expired reservations. It is zero if it has none.
func BackoffUntil(expired []ExpiredReservation) time.Time {
	if len(expired) == 0 {
		return time.Time{}
	}
	doublings := max(min(len(expired), MostExpired)-ManyExpired, 0)
	return expired[len(expired)-1].At.Add(NodeBackoff << doublings)
}

// Stall follows the progress of a waiter's filling reservations, or of its gang's.
type Stall struct {
	// Free is the most of their GPUs that have been free, and Since is when that last rose. It is zero without any.
	Free  int       `json:"free,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Missed is since when there has been none, while they may still come back.
	Missed time.Time `json:"missed,omitzero"`
	// Lapses counts the times that they were given up for want of progress. There are none again before BackoffUntil.
	Lapses       int       `json:"lapses,omitempty"`
	BackoffUntil time.Time `json:"backoffUntil,omitzero"`
}
