package plugin

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/node/health"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
	"github.com/gpu-islands/gpu-islands/internal/node/statefile"
)

const (
	ledgerVersion = 1
	saveRetry     = 10 * time.Second
)

// storedLedger can be lost: the kubelet's listing restores all but the GPUs held through init containers.
type storedLedger struct {
	Version int       `json:"version"`
	Holders []holding `json:"holders"`
}

func (s storedLedger) Check() error {
	for _, h := range s.Holders {
		if h.UID == "" || h.Steps < 0 {
			return fmt.Errorf("the entry for pod %q is damaged", h.name())
		}
	}
	return statefile.CheckVersion(s.Version, ledgerVersion)
}

func ledgerOf(stored storedLedger) ledger {
	l := ledger{}
	for _, h := range stored.Holders {
		l[h.UID] = h
	}
	return l
}

func ledgerFileIn(dir kubelet.Dir) statefile.File[storedLedger] {
	return statefile.In[storedLedger](dir.Path, "holders.json")
}

func healthFileIn(dir kubelet.Dir) statefile.File[health.Record] {
	return statefile.In[health.Record](dir.Path, "health.json")
}

func (p *Plugin) saveLedger(ctx context.Context) {
	keepSaved(ctx, p, ledgerFileIn(p.config.Dir), func() storedLedger { return storedLedger{ledgerVersion, p.ledger.sorted()} })
}

func (p *Plugin) saveHealth(ctx context.Context) {
	keepSaved(ctx, p, healthFileIn(p.config.Dir), p.tracker.Record)
}

// keepSaved writes a file after each change, and once more when ctx ends. It runs apart from
// Allocate, which must not wait for a disk. snapshot is called under the lock.
func keepSaved[T statefile.Content](ctx context.Context, p *Plugin, file statefile.File[T], snapshot func() T) {
	var saved, current T
	var retry <-chan time.Time
	for {
		last := ctx.Err() != nil
		changed := p.observe(func() { current = snapshot() })
		if (retry == nil || last) && !reflect.DeepEqual(saved, current) {
			if err := file.Save(current); err != nil {
				slog.Error("saving a state file", "file", file.Path, "error", err)
				retry = time.After(saveRetry)
			} else {
				saved = current
			}
		}
		if last {
			return
		}
		select {
		case <-changed:
		case <-retry:
			retry = nil
		case <-ctx.Done():
		}
	}
}
