package daemon

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

const (
	// leastLeaseTime is kube-scheduler's default. A leader that hands over shortens its lease to a second.
	leastLeaseTime = 15 * time.Second
	// failoverTime covers the successor's next attempt, and some difference between clocks.
	failoverTime = 5 * time.Second
)

// Only returns the cache settings for watching one namespaced object.
func Only(name types.NamespacedName) cache.ByObject {
	named := fields.OneTermEqualSelector("metadata.name", name.Name)
	return cache.ByObject{Namespaces: map[string]cache.Config{name.Namespace: {}}, Field: named}
}

// Lease follows the lease of a kube-scheduler.
type Lease struct {
	spec   atomic.Pointer[coordinationv1.LeaseSpec]
	Synced toolscache.InformerSynced
}

// WatchLease needs a cache that has [Only] that lease.
func WatchLease(ctx context.Context, caches cache.Cache) (l *Lease, err error) {
	l = &Lease{}
	l.Synced, err = Watch(ctx, caches, &coordinationv1.Lease{},
		func(lease *coordinationv1.Lease) { l.spec.Store(&lease.Spec) },
		func(*coordinationv1.Lease) { l.spec.Store(nil) })
	return l, err
}

// Fresh reports whether a scheduler leads, or one is about to take over.
func (l *Lease) Fresh() bool { return Fresh(l.spec.Load()) }

// Fresh is [Lease.Fresh] for a lease that was just read.
func Fresh(spec *coordinationv1.LeaseSpec) bool {
	if spec == nil || spec.RenewTime == nil || spec.LeaseDurationSeconds == nil {
		return false
	}
	lasts := max(time.Duration(*spec.LeaseDurationSeconds)*time.Second, leastLeaseTime)
	return time.Since(spec.RenewTime.Time) < lasts+failoverTime
}

// Host returns the host name of the last leader, which is empty if there is none.
func (l *Lease) Host() string { return HostOf(l.spec.Load()) }

// HostOf is [Lease.Host] for a lease that was just read.
func HostOf(spec *coordinationv1.LeaseSpec) string {
	if spec == nil || spec.HolderIdentity == nil {
		return ""
	}
	host, _, _ := strings.Cut(*spec.HolderIdentity, "_")
	return host
}

// AtWorkOn reports whether the host's kube-scheduler has just renewed the lease. Without a lease, each host is at work.
func (l *Lease) AtWorkOn(host string) bool {
	spec := l.spec.Load()
	return spec == nil || l.Host() == host && spec.RenewTime != nil && time.Since(spec.RenewTime.Time) < 2*failoverTime
}
