package nvml

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/health"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
)

const quiet = 5 * time.Minute

// ward polls a mock machine into a health tracker as the plugin does, on a virtual clock.
type ward struct {
	*machine
	t       *testing.T
	ctx     context.Context
	stop    context.CancelFunc
	source  *Source
	tracker *health.Tracker
	last    inventory.Inventory
}

func inWard(t *testing.T, name string, test func(*testing.T, *ward)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		tracker := health.NewTracker(health.Record{}, "", quiet)
		w := &ward{machine: newMachine(preset(name)), t: t, stop: func() {}, tracker: tracker}
		w.restart()
		defer w.halt()
		test(t, w)
	})
}

func (w *ward) halt() {
	w.stop()
	time.Sleep(pollInterval) // the virtual clock; the wait for events times out
}

func (w *ward) restart() {
	w.halt()
	w.ctx, w.stop = context.WithCancel(w.t.Context())
	w.source, w.tracker = source(w.t, w.machine), health.NewTracker(w.tracker.Record(), "", quiet)
	w.observe()
	w.poll()
}

func (w *ward) observe() {
	w.last = discover(w.t, w.source)
	w.tracker.Observe(time.Now(), w.last, config.Settings{})
}

func (w *ward) poll() {
	w.source.Wait(w.ctx)
	w.observe()
}

func (w *ward) pollFor(duration time.Duration) {
	for end := time.Now().Add(duration); time.Now().Before(end); {
		w.poll()
	}
}

func (w *ward) raise(gpu int, xid uint64, gpuInstance uint32) {
	w.events <- event{EventData: nvml.EventData{
		Device: w.gpus[gpu].Device, EventType: nvml.EventTypeXidCriticalError, EventData: xid,
		GpuInstanceId: gpuInstance, ComputeInstanceId: noInstance,
	}}
}

// wantOut takes the UUID that is out of service and words of its reason, or nothing.
func (w *ward) wantOut(want ...string) {
	w.t.Helper()
	outages := w.tracker.Report().Outages
	wrongReason := len(want) > 0 && !strings.Contains(outages[want[0]].Reason, want[1])
	if got := slices.Collect(maps.Keys(outages)); !slices.Equal(got, want[:len(want)/2]) || wrongReason {
		w.t.Fatalf("out of service: %v, want %q", outages, want)
	}
}

func TestAGPUThatHangsIsUnhealthyAlone(t *testing.T) {
	for name, hang := range map[string]func(m *machine, release chan struct{}){
		"in its own calls": func(m *machine, release chan struct{}) {
			m.gpus[2].GetUUIDFunc = func() (string, nvml.Return) {
				<-release
				return "GPU-2", nvml.SUCCESS
			}
		},
		"only in calls about pairs": func(m *machine, release chan struct{}) {
			for _, g := range m.gpus {
				g.GetP2PStatusFunc = func(other nvml.Device, _ nvml.GpuP2PCapsIndex) (p2pStatus, nvml.Return) {
					if other == m.gpus[2].Device {
						<-release
					}
					return nvml.P2P_STATUS_OK, nvml.SUCCESS
				}
			}
		},
		"first in a call about a pair": func(m *machine, release chan struct{}) {
			hung := make(chan struct{}, 100)
			m.gpus[0].GetP2PStatusFunc = func(other nvml.Device, _ nvml.GpuP2PCapsIndex) (p2pStatus, nvml.Return) {
				if other == m.gpus[2].Device {
					select {
					case hung <- struct{}{}:
					default:
					}
					<-release
				}
				return nvml.P2P_STATUS_OK, nvml.SUCCESS
			}
			m.gpus[2].GetUUIDFunc = func() (string, nvml.Return) {
				if len(hung) > 0 {
					<-release
				}
				return "GPU-2", nvml.SUCCESS
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWard(t, "two-islands", func(t *testing.T, w *ward) {
				release := make(chan struct{})
				hang(w.machine, release)
				w.poll()
				w.poll()
				w.wantOut("GPU-2", "has taken more than 10s")

				// The others are still followed, at the usual pace, and the GPU is not asked again.
				calls, start := len(w.gpus[0].GetP2PStatusCalls()), time.Now()
				for k := range w.gpus[7].links {
					w.gpus[7].links[k].down = true
				}
				w.poll()
				islands, more := fmt.Sprint(w.last.Topology.Islands()), len(w.gpus[0].GetP2PStatusCalls())-calls
				if islands != "[0,1,3 4-6]" || time.Since(start) > pollInterval || more > 2 {
					t.Errorf("islands %s after %v and %d more calls", islands, time.Since(start), more)
				}
				close(release)
				w.pollFor(quiet - 2*pollInterval)
				w.wantOut("GPU-2", "has taken more")
				w.pollFor(4 * pollInterval)
				w.wantOut()
			})
		})
	}
}

func TestAnXIDAndTheWayBack(t *testing.T) {
	inWard(t, "hgx-h100", func(t *testing.T, w *ward) {
		for range 1000 {
			w.raise(1, 31, noInstance)
		}
		w.events <- event{ret: nvml.ERROR_GPU_IS_LOST}
		w.poll()
		if w.wantOut(); len(w.last.Signs) != 1 {
			t.Errorf("%d signs of one XID", len(w.last.Signs))
		}

		w.raise(3, 48, noInstance)
		start := time.Now()
		w.poll()
		if w.wantOut("GPU-3", "XID 48: a memory error"); time.Since(start) > time.Second {
			t.Errorf("the XID took %v to be seen", time.Since(start))
		}
		for _, state := range []struct {
			field uint32
			words string
		}{
			{nvml.FI_DEV_GET_GPU_RECOVERY_ACTION, "asks for a GPU reset"},
			{nvml.FI_DEV_REMAPPED_PENDING, "waits to be remapped"},
			{nvml.FI_DEV_REMAPPED_FAILURE, "needs service"}, {nvml.FI_DEV_RETIRED_PENDING, "waits to be remapped"},
		} {
			w.gpus[3].fields[state.field] = 1
			w.pollFor(2 * quiet)
			w.wantOut("GPU-3", state.words)
			w.gpus[3].fields[state.field] = 0
		}
		answers := w.gpus[3].GetFieldValuesFunc
		for _, ret := range []nvml.Return{nvml.ERROR_RESET_REQUIRED, nvml.ERROR_UNKNOWN} {
			w.gpus[3].GetFieldValuesFunc = func([]nvml.FieldValue) nvml.Return { return ret }
			w.pollFor(2 * quiet)
			w.wantOut("GPU-3", "asks for a GPU reset")
		}
		w.gpus[3].GetFieldValuesFunc = answers
		w.pollFor(quiet - time.Minute)
		w.restart()
		w.pollFor(quiet - time.Minute)
		w.wantOut("GPU-3", "asks for a GPU reset")
		w.pollFor(2 * time.Minute)
		w.wantOut()
	})
}

func TestAnXIDInOneSlice(t *testing.T) {
	inWard(t, "hgx-a100", func(_ *testing.T, w *ward) {
		w.slice(1, nvml.GPU_INSTANCE_PROFILE_3_SLICE, nvml.GPU_INSTANCE_PROFILE_3_SLICE)
		w.raise(1, 94, 2)
		w.poll()
		w.wantOut("MIG-1-1", "XID 94")
		w.pollFor(quiet + time.Minute)
		w.raise(1, 95, noInstance)
		w.poll()
		w.wantOut("GPU-1", "XID 95")
	})
}

func TestALostGPUKeepsItsIdentityUntilAReboot(t *testing.T) {
	inWard(t, "hgx-a100", func(t *testing.T, w *ward) {
		w.slice(2, nvml.GPU_INSTANCE_PROFILE_3_SLICE)
		w.poll()
		w.gpus[2].lost = true
		w.restart()
		if w.wantOut("GPU-2", "LOST"); len(w.last.Devices[2].Slices) != 1 || len(w.tracker.Report().Degraded) > 0 {
			t.Errorf("it is %+v, and the degraded links are %v", w.last.Devices[2], w.tracker.Report().Degraded)
		}

		gone := w.gpus[2]
		w.gpus = slices.Delete(w.gpus, 2, 3)
		w.restart()
		w.wantOut("GPU-2", "no longer lists it")
		if w.last.Topology.GPU(2).UUID != "GPU-3" || w.last.Topology.Len() != 8 {
			t.Errorf("the GPUs are %v", w.last.Topology.UUIDs(w.last.Topology.All()))
		}

		before := gone.registrations
		w.gpus, gone.lost = slices.Insert(w.gpus, 2, gone), false
		w.pollFor(quiet + time.Minute)
		if w.wantOut(); gone.registrations != before+1 {
			t.Errorf("it was registered for XIDs %d times since it came back", gone.registrations-before)
		}

		w.gpus, w.proc["sys/kernel/random/boot_id"] = w.gpus[:7], &fstest.MapFile{Data: []byte("another")}
		w.restart()
		if w.wantOut(); w.last.Topology.Len() != 7 {
			t.Errorf("%d GPUs after a reboot with 7", w.last.Topology.Len())
		}
	})
}

func TestDegradedLinks(t *testing.T) {
	inWard(t, "hgx-h100", func(t *testing.T, w *ward) {
		want := func(count int, first string) {
			t.Helper()
			w.poll()
			w.wantOut()
			links := w.tracker.Report().Degraded
			if len(links) != count || count > 0 && fmt.Sprint(links[0].GPUs, links[0].Was, links[0].Now) != first {
				t.Errorf("degraded links %v, want %d from %s", links, count, first)
			}
		}
		w.gpus[5].links[0].down = true
		want(7, "0,5 NV18 NV17")
		w.restart()
		want(7, "0,5 NV18 NV17")
		w.gpus[5].links[0].down = false
		want(0, "")
		w.gpus[1].GetGpuFabricInfoFunc = func() (nvml.GpuFabricInfo, nvml.Return) {
			return nvml.GpuFabricInfo{State: nvml.GPU_FABRIC_STATE_NOT_STARTED}, nvml.SUCCESS
		}
		want(7, "0,1 NV18 PHB")
	})
	synctest.Test(t, func(t *testing.T) {
		m, tracker := newMachine(preset("bridged-pairs")), health.NewTracker(health.Record{}, "", quiet)
		m.eachLink(func(l *mockLink) { l.down = true })
		inventory := discover(t, source(t, m))
		tracker.Observe(time.Now(), inventory, config.Settings{})
		if len(tracker.Report().Degraded)+len(tracker.Report().Outages) > 0 {
			t.Error("cards without bridges count as faulty")
		}
	})
}
