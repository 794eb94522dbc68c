// Package plugin answers the kubelet's calls for GPUs, and publishes the node's state.
package plugin

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/gpu-islands/gpu-islands/internal/node/health"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
	"github.com/gpu-islands/gpu-islands/internal/node/offer"
	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// Plugin serves one node's GPUs. It answers the kubelet from memory: no call waits for
// the driver, and none waits more than a second for the API server.
type Plugin struct {
	config  Config
	events  record.EventRecorder
	metrics metrics
	// source is set once, by start.
	source Source
	// listing is held during a pod-resources call, so that a background one never runs into an admission.
	listing chan struct{}

	// arranging is held while inventory or offer is being replaced, so its holder may read them without mu.
	arranging sync.Mutex
	// specs, which arranging guards, is nil unless the plugin serves. The other plugin's specs must then be left alone.
	specs *writtenSpecs

	// mu guards the rest. It is never held during I/O.
	mu sync.Mutex
	// changed is closed and replaced at each change.
	changed chan struct{}

	// inventory and offer are nil until the first discovery. idle is true if the plugin may wait for that.
	inventory *inventory.Inventory
	offer     *offer.Offer
	allocator *allocator.Allocator
	idle      bool

	tracker *health.Tracker
	// outages holds the GPUs and slices that are out of service, by UUID.
	outages   map[string]health.Outage
	degraded  []health.DegradedLink
	badCordon problem
	// devicesVersion rises when the kubelet needs a new device list.
	devicesVersion int

	// node, published and pods are the API server's objects as last seen.
	node       *corev1.Node
	published  *v1alpha1.GPUTopology
	pods       map[types.NamespacedName]*corev1.Pod
	podsKnown  bool
	wasEnabled bool
	lastLabel  string
	heldEvents []nodeEvent

	ledger ledger
	// grants is what the kubelet has listed for the live pods, in all resources.
	grants kubelet.Pods
	// unclaimed are GPUs that went to pods which the plugin could not identify, the last of them at unclaimedAt.
	unclaimed   []string
	unclaimedAt time.Time
	// expected is what GetPreferredAllocation has learnt for the Allocate that follows it.
	expected admission
	// admitting counts the allocation calls under way, and lastCall is when one last ended.
	admitting int
	lastCall  time.Time

	// observing is true while the GPUs are left to another plugin. rival is set if that is because the other has a socket.
	observing bool
	rival     *kubelet.TakenError
	// watchers counts the kubelet's watches of each resource that it has ever watched.
	watchers map[string]int
	// closures counts the reasons for which the node is closed to new pods.
	closures   int
	phaseSince time.Time
	// settledAt is when the node may open again after the kubelet has come back.
	settledAt time.Time
}

// New returns a plugin that has read what it stored before: who holds GPUs, and which are faulty.
func New(config Config, events record.EventRecorder, registry prometheus.Registerer) *Plugin {
	p := &Plugin{
		config:     config,
		events:     events,
		listing:    make(chan struct{}, 1),
		changed:    make(chan struct{}),
		pods:       map[types.NamespacedName]*corev1.Pod{},
		grants:     kubelet.Pods{},
		watchers:   map[string]int{},
		observing:  config.PublishOnly != PublishAndServe,
		phaseSince: time.Now(),
		ledger:     ledgerOf(ledgerFileIn(config.Dir).Load()),
		tracker:    health.NewTracker(healthFileIn(config.Dir).Load(), config.BootID, config.RecoveryTime),
	}
	p.metrics = newMetrics(p, registry)
	return p
}

// Ready returns an error unless the plugin does all that it has been told to.
func (p *Plugin) Ready() (err error) {
	p.observe(func() {
		switch {
		case p.idle:
		case p.offer == nil:
			err = errors.New("the GPUs have not been discovered yet; see the log")
		case p.rival != nil:
			err = p.rival
		case p.wantsToServe() && (p.observing || !p.watched()):
			err = errors.New("not registered with the kubelet")
		}
	})
	return err
}

// update runs edit under the lock, and wakes all who wait for a change.
func (p *Plugin) update(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	close(p.changed)
	p.changed = make(chan struct{})
}

// observe runs read under the lock, and returns a channel that is closed at the next change.
func (p *Plugin) observe(read func()) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	read()
	return p.changed
}

// await calls done under the lock, now and after each change, until it is true or ctx ends.
func (p *Plugin) await(ctx context.Context, done func() bool) (ok bool) {
	for {
		changed := p.observe(func() { ok = done() })
		if ok {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (p *Plugin) topology() *topology.Topology { return p.inventory.Topology }

// gpus returns those of the UUIDs that the node has.
func (p *Plugin) gpus(uuids []string) topology.Set {
	set, _ := p.topology().Lookup(uuids)
	return set
}
