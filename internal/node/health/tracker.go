// Package health decides which GPUs are out of service, and when they come back.
package health

import (
	"maps"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/node/statefile"
)

const (
	// maxDoublings bounds the back-off, and relapseTime is how long a GPU has to stay well for it to start anew.
	maxDoublings = 6
	relapseTime  = 24 * time.Hour

	recordVersion = 1
)

// Outage is why a GPU or a slice is out of service.
type Outage struct {
	Cause  inventory.Cause `json:"cause"`
	XID    uint64          `json:"xid,omitempty"`
	Reason string          `json:"reason"`
	Since  time.Time       `json:"since"`
}

// history is a GPU's or a slice's last fault.
type history struct {
	Outage
	// Relapses counts the faults that each came soon after a recovery.
	Relapses int `json:"relapses,omitempty"`
	// RecoveredAt is zero while the fault lasts.
	RecoveredAt time.Time `json:"recoveredAt,omitzero"`
}

// Record is what a tracker remembers across restarts.
type Record struct {
	Version int `json:"version"`
	// Faults is by UUID.
	Faults map[string]history `json:"faults,omitempty"`
	// Cordon has the UUIDs for each entry of the node's annotation, and CordonedAt since when each has been named.
	Cordon     map[string][]string  `json:"cordon,omitempty"`
	CordonedAt map[string]time.Time `json:"cordonedAt,omitempty"`
	// Widest holds the most NVLinks that each pair has had since the boot of BootID.
	BootID string         `json:"bootID"`
	Widest map[string]int `json:"widest,omitempty"`
}

// Check refuses another version of the format.
func (r Record) Check() error { return statefile.CheckVersion(r.Version, recordVersion) }

// Tracker follows one node. It has no I/O and no clock, and is not safe for concurrent use.
type Tracker struct {
	record Record
	quiet  time.Duration
	// lastSign is not stored: XIDs are lost while the plugin is down, so the quiet time starts again with it.
	lastSign map[string]time.Time
}

// NewTracker goes on from a record, which may be empty. A GPU comes back after the quiet time without a sign.
func NewTracker(record Record, bootID string, quiet time.Duration) *Tracker {
	t := &Tracker{quiet: quiet, lastSign: map[string]time.Time{}, record: Record{
		Version: recordVersion, BootID: bootID, Cordon: record.Cordon,
		Faults: map[string]history{}, CordonedAt: map[string]time.Time{}, Widest: map[string]int{},
	}}
	maps.Copy(t.record.Faults, record.Faults)
	maps.Copy(t.record.CordonedAt, record.CordonedAt)
	if record.BootID == bootID {
		maps.Copy(t.record.Widest, record.Widest)
	}
	return t
}

// Record returns a copy of what should be stored.
func (t *Tracker) Record() Record {
	r := t.record
	r.Faults, r.CordonedAt, r.Widest = maps.Clone(r.Faults), maps.Clone(r.CordonedAt), maps.Clone(r.Widest)
	return r
}

// Observe takes up a discovery.
func (t *Tracker) Observe(now time.Time, inv inventory.Inventory, s config.Settings) {
	// A GPU's first sign gives the reason. One that is lost or hangs has no other but raised XIDs, which come last.
	signed := map[string]bool{}
	for _, sign := range inv.Signs {
		if !signed[sign.UUID] && (sign.Cause != inventory.XID || counts(s, sign.XID)) {
			signed[sign.UUID] = true
			t.note(now, sign)
		}
	}
	parts := inv.Parts()
	for uuid, h := range t.record.Faults {
		i := slices.IndexFunc(parts, func(p inventory.Part) bool { return p.UUID == uuid })
		switch {
		case signed[uuid]:
		case !h.RecoveredAt.IsZero():
			if now.Sub(h.RecoveredAt) > relapseTime {
				delete(t.record.Faults, uuid)
			}
		case h.Cause == inventory.XID && !counts(s, h.XID):
			delete(t.record.Faults, uuid)
		case i < 0 || inv.Devices[parts[i].GPU].Unreachable || inv.Devices[parts[i].GPU].Unverified:
			delete(t.lastSign, uuid) // what cannot be seen is not known to be quiet
		case t.lastSign[uuid].IsZero():
			t.lastSign[uuid] = now
		case now.Sub(t.lastSign[uuid]) >= t.quiet<<min(max(h.Relapses, 0), maxDoublings):
			h.RecoveredAt = now
			t.record.Faults[uuid] = h
		}
	}
	for _, p := range pairs(inv) {
		if p.link.Count > t.record.Widest[p.key] {
			t.record.Widest[p.key] = p.link.Count
		}
	}
}

func (t *Tracker) note(now time.Time, sign inventory.Sign) {
	t.lastSign[sign.UUID] = now
	next := Outage{Cause: sign.Cause, XID: sign.XID, Reason: reasonFor(sign), Since: now}
	h, seenBefore := t.record.Faults[sign.UUID]
	switch {
	case !seenBefore:
		h.Outage = next
	case !h.RecoveredAt.IsZero():
		h = history{Outage: next, Relapses: h.Relapses + 1}
	case sign.Detail != "":
		// A state says what the GPU needs now, while the XIDs that follow the first are mostly its consequences.
		next.Since = h.Since
		h.Outage = next
	}
	t.record.Faults[sign.UUID] = h
}

// Outages returns the parts that are faulty or cordoned, by UUID. A fault outranks a cordon.
func (t *Tracker) Outages(inv inventory.Inventory) map[string]Outage {
	outages := map[string]Outage{}
	for _, part := range inv.Parts() {
		if h, ok := t.record.Faults[part.UUID]; ok && h.RecoveredAt.IsZero() {
			outages[part.UUID] = h.Outage
		} else if since, ok := t.record.CordonedAt[part.UUID]; ok {
			outages[part.UUID] = Outage{Cause: Cordoned, Reason: cordonReason, Since: since}
		}
	}
	return outages
}
