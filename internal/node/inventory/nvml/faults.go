package nvml

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
)

const (
	// pollInterval is how often links and states are read. An XID shortens that, at most to leastInterval.
	pollInterval  = 5 * time.Second
	leastInterval = 500 * time.Millisecond
	// noInstance marks an event that concerns the whole GPU.
	noInstance = math.MaxUint32
)

// xidWatch collects the XIDs that the driver raises.
type xidWatch struct {
	// failure says why there is no set, if the driver has no events.
	set     nvml.EventSet
	failure error
	listen  sync.Once
	raised  chan struct{}

	mu sync.Mutex
	// uuids holds the GPUs that are registered. An event names only a handle, and asking that might hang.
	uuids  map[nvml.Device]string
	events []nvml.EventData
}

func newXIDWatch(lib nvml.Interface) *xidWatch {
	set, ret := lib.EventSetCreate()
	err := failure("creating an event set", ret)
	return &xidWatch{set: set, failure: err, raised: make(chan struct{}, 1), uuids: map[nvml.Device]string{}}
}

// register does nothing for a GPU that is registered already.
func (w *xidWatch) register(handle nvml.Device, uuid string) error {
	w.mu.Lock()
	before := w.uuids[handle]
	w.uuids[handle] = uuid
	w.mu.Unlock()
	if before == uuid || w.failure != nil {
		return w.failure
	}
	err := failure("registering for events", handle.RegisterEvents(nvml.EventTypeXidCriticalError, w.set))
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.uuids, handle)
	}
	return err
}

// Wait returns when the next discovery is due. The first call's context bounds the watch for XIDs.
func (s *Source) Wait(ctx context.Context) {
	if s.xids.failure == nil {
		s.xids.listen.Do(func() { go s.xids.collect(ctx) })
	}
	time.Sleep(leastInterval)
	select {
	case <-ctx.Done():
	case <-s.xids.raised:
	case <-time.After(pollInterval - leastInterval):
	}
}

// collect records XIDs until ctx ends. It pauses after an error, which names no GPU. Polling finds the one that is
// lost, and the others' events are still wanted.
func (w *xidWatch) collect(ctx context.Context) {
	wait.UntilWithContext(ctx, w.collectUntilError, leastInterval)
}

func (w *xidWatch) collectUntilError(ctx context.Context) {
	for ctx.Err() == nil {
		event, ret := w.set.Wait(uint32(pollInterval.Milliseconds()))
		switch {
		case ret == nvml.ERROR_TIMEOUT:
		case ret != nvml.SUCCESS:
			return
		case event.EventType == nvml.EventTypeXidCriticalError:
			w.add(event)
		}
	}
}

func (w *xidWatch) add(event nvml.EventData) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.events, event) { // a failing program can raise thousands
		w.events = append(w.events, event)
	}
	select {
	case w.raised <- struct{}{}:
	default:
	}
}

// take returns the XIDs since the last call. It has unreachable GPUs registered anew if they come back.
func (w *xidWatch) take(devices []device) (signs []inventory.Sign) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, event := range w.events {
		i := slices.IndexFunc(devices, func(d device) bool { return d.UUID == w.uuids[event.Device] })
		slog.Info("the driver raised an XID", "xid", event.EventData, "uuid", w.uuids[event.Device])
		if i < 0 {
			continue
		}
		for _, uuid := range devices[i].struckBy(event) {
			signs = append(signs, inventory.Sign{UUID: uuid, Cause: inventory.XID, XID: event.EventData})
		}
	}
	w.events = nil
	maps.DeleteFunc(w.uuids, func(_ nvml.Device, uuid string) bool {
		return slices.ContainsFunc(devices, func(d device) bool { return d.UUID == uuid && d.Unreachable })
	})
	return signs
}

// struckBy returns the slices to which an event is confined, or else the GPU.
func (d device) struckBy(event nvml.EventData) (uuids []string) {
	for _, slice := range d.Slices {
		within := event.ComputeInstanceId == noInstance || event.ComputeInstanceId == uint32(slice.ComputeInstance)
		if event.GpuInstanceId == uint32(slice.GPUInstance) && within {
			uuids = append(uuids, slice.UUID)
		}
	}
	if len(uuids) == 0 {
		return []string{d.UUID}
	}
	return uuids
}

var recoveryActions = map[nvml.DeviceGpuRecoveryAction]string{
	nvml.GPU_RECOVERY_ACTION_GPU_RESET:       "a GPU reset",
	nvml.GPU_RECOVERY_ACTION_NODE_REBOOT:     "a reboot of the node",
	nvml.GPU_RECOVERY_ACTION_DRAIN_P2P:       "an end to peer-to-peer traffic",
	nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET: "a GPU reset once its work has ended",
	nvml.GPU_RECOVERY_ACTION_BUS_RESET:       "a reset of its PCIe bus",
	nvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT:   "a reboot of the system",
}

// readState finds what a GPU still needs after a fault. Unlike an XID, that can be read at any later time.
func (s *Source) readState(d *device) (err error) {
	add := func(xid uint64, detail string) {
		d.signs = append(d.signs, inventory.Sign{Cause: inventory.XID, XID: xid, Detail: detail})
	}
	needsReset := false
	read := func(id uint32) int {
		value, ret := s.readField(d.handle, id, 0)
		switch ret {
		case nvml.ERROR_GPU_IS_LOST:
			err = failure("reading the GPU's state", ret)
		case nvml.ERROR_RESET_REQUIRED:
			needsReset = true
		case nvml.ERROR_UNKNOWN, nvml.ERROR_TIMEOUT, nvml.ERROR_NOT_READY:
			d.Unverified = true
		default: // a GPU or a driver without the field has no such state
		}
		return value
	}
	if read(nvml.FI_DEV_REMAPPED_FAILURE) != 0 {
		add(inventory.XIDRemapFailed, "bad memory could not be remapped; the GPU needs service")
	}
	action := nvml.DeviceGpuRecoveryAction(read(nvml.FI_DEV_GET_GPU_RECOVERY_ACTION))
	if needsReset {
		action = cmp.Or(action, nvml.GPU_RECOVERY_ACTION_GPU_RESET)
	}
	switch action {
	case nvml.GPU_RECOVERY_ACTION_NONE:
	case nvml.GPU_RECOVERY_ACTION_RECOVER_IMEX_DOMAIN: // all GPUs report it, and it concerns only other nodes
		d.domain, d.domainDown = "", true
		d.warn("cannot share memory with other nodes until the IMEX domain is recovered")
	default:
		add(inventory.XIDRecoveryAction, "the driver asks for "+cmp.Or(recoveryActions[action], "a recovery action"))
	}
	// GPUs before Ampere retire pages where later ones remap rows.
	if read(nvml.FI_DEV_REMAPPED_PENDING) != 0 || read(nvml.FI_DEV_RETIRED_PENDING) != 0 {
		add(inventory.XIDRemapPending, "bad memory waits to be remapped, which needs a GPU reset")
	}
	d.readMemoryErrors()
	return err
}
