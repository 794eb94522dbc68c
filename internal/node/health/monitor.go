package health

import (
	"sync"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/node/notify"
)

// Report is a node's health at one moment. It is its reader's own.
type Report struct {
	// Outages holds the GPUs and slices that are out of service, by UUID.
	Outages  map[string]Outage
	Degraded []DegradedLink
}

// Monitor runs a [Tracker] on the clock, for concurrent use. Its caller signals the changes.
type Monitor struct {
	events *notify.Events

	mu        sync.Mutex
	tracker   *Tracker
	inventory inventory.Inventory
	cordon    string
	badCordon notify.Problem
}

// NewMonitor keeps the tracker's last cordon until the Node can be read.
func NewMonitor(tracker *Tracker, events *notify.Events) *Monitor {
	return &Monitor{events: events, tracker: tracker, cordon: tracker.LastCordon()}
}

// Observe takes up a discovery.
func (m *Monitor) Observe(inv inventory.Inventory, s config.Settings) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inventory = inv
	m.tracker.Observe(time.Now(), inv, s)
	m.applyCordon()
}

// SetCordon takes up the Node's annotation.
func (m *Monitor) SetCordon(annotation string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cordon = annotation; m.inventory.Topology != nil {
		m.applyCordon()
	}
}

func (m *Monitor) applyCordon() {
	if err := m.tracker.Cordon(time.Now(), m.inventory, m.cordon); m.badCordon.IsNew(err) {
		m.events.Warn(names.ReasonConfigInvalid, err.Error())
	}
}

// Report is of the last discovery, and empty before the first.
func (m *Monitor) Report() Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Report{m.tracker.Outages(m.inventory), m.tracker.DegradedLinks(m.inventory)}
}

// Record returns what should be stored.
func (m *Monitor) Record() Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tracker.Record()
}
