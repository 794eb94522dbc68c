package ledger

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
)

// departedInterval is how often the containers of departed holders are looked for.
const departedInterval = 250 * time.Millisecond

// dropHolders frees the GPUs of the matching holders, which have gone without a word of their end. Their containers
// may still run, as after a deletion by force, so they count as departed until those have stopped.
func (l *Ledger) dropHolders(gone func(Holder) bool) {
	for uid, h := range l.holders {
		if gone(h) {
			l.departed[uid] = h
			delete(l.holders, uid)
		}
	}
}

// FollowDeparted forgets each departed holder once its pod has no containers, until ctx ends.
func (l *Ledger) FollowDeparted(ctx context.Context, podsWithContainers func() sets.Set[types.UID]) {
	anyDeparted := func() bool { return len(l.departedHolders()) > 0 }
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if !l.changes.Await(ctx, anyDeparted) {
			return
		}
		departed := l.departedHolders()
		running := podsWithContainers()
		for _, h := range departed {
			if !running.Has(h.UID) {
				l.forgetDeparted(h.UID)
			}
		}
	}, departedInterval)
}

func (l *Ledger) forgetDeparted(uid types.UID) {
	defer l.edit()()
	delete(l.departed, uid)
}

// AwaitDeparted waits until no container of a departed holder runs on these GPUs.
// If ctx ends first, it returns such a holder, and false.
func (l *Ledger) AwaitDeparted(ctx context.Context, uuids []string) (lingering Holder, vacated bool) {
	vacated = l.changes.Await(ctx, func() bool {
		for _, h := range l.departedHolders() {
			if common(h.GPUs, uuids) > 0 {
				lingering = h
				return false
			}
		}
		return true
	})
	return lingering, vacated
}

// departedHolders returns them in the order of their UIDs.
func (l *Ledger) departedHolders() (holders []Holder) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, uid := range slices.Sorted(maps.Keys(l.departed)) {
		holders = append(holders, l.departed[uid])
	}
	return holders
}
