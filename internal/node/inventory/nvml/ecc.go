package nvml

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
)

// memoryErrors are a GPU's uncorrectable ones since its last reset.
type memoryErrors struct {
	Count uint64 `json:"count"`
	// Unwatched is true if any came while no plugin ran. The XIDs of the others have said how grave they were.
	Unwatched bool `json:"unwatched,omitempty"`
}

func (d *device) readMemoryErrors() {
	count, ret := d.handle.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
	if ret == nvml.SUCCESS {
		d.uncorrected = &count
	}
}

// judgeErrors gives a GPU a sign if it has unwatched errors.
func (m *memory) judgeErrors(d *device) {
	last := m.Errors[d.UUID]
	now := last
	if d.uncorrected != nil {
		now.Count = *d.uncorrected
		now.Unwatched = now.Count > 0 && (last.Unwatched || !m.watched[d.UUID] && now.Count != last.Count)
		m.watched[d.UUID] = true
	}
	if m.Errors[d.UUID] = now; now.Count == 0 {
		delete(m.Errors, d.UUID)
	}
	if now.Unwatched && !d.Unreachable {
		const detail = "a memory error could not be corrected, so the GPU needs a reset"
		d.signs = append(d.signs, inventory.Sign{Cause: inventory.XID, XID: inventory.XIDUncorrectable, Detail: detail})
	}
	m.unsaved = m.unsaved || now != last
}
