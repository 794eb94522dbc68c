package health

import (
	"fmt"
	"slices"

	settings "github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
)

// class says what an XID is about. Only those of an application leave the GPU in service.
type class struct {
	about string
	xids  []uint64
}

var (
	application = class{"an application's error", []uint64{13, 31, 43, 45, 68, 109}}

	classes = []class{
		application,
		{"a memory error that could not be corrected", []uint64{48, 94, 95, 140}},
		{"a high rate of corrected memory errors", []uint64{92}},
		{"bad memory was marked for remapping", []uint64{inventory.XIDRemapPending}},
		{"bad memory could not be remapped", []uint64{inventory.XIDRemapFailed}},
		{"an NVLink error", []uint64{74, 144, 145, 146, 147, 148, 149, 150}},
		{"the GPU has fallen off the bus", []uint64{79}},
		{"the GPU's firmware has failed", []uint64{61, 62, 119, 120}},
		{"the driver asks for a recovery action", []uint64{inventory.XIDRecoveryAction}},
	}
)

// counts reports whether an XID takes its GPU out of service.
func counts(s settings.Settings, xid uint64) bool {
	return s.EnabledXIDs.Has(xid) || !s.DisabledXIDs.Has(xid) && !slices.Contains(application.xids, xid)
}

// reasonFor puts a sign in words.
func reasonFor(sign inventory.Sign) string {
	switch {
	case sign.Cause == inventory.Lost:
		return "the GPU is lost: " + sign.Detail
	case sign.Detail != "":
		return sign.Detail
	}
	about := "see NVIDIA's XID catalog"
	if i := slices.IndexFunc(classes, func(c class) bool { return slices.Contains(c.xids, sign.XID) }); i >= 0 {
		about = classes[i].about
	}
	return fmt.Sprintf("XID %d: %s", sign.XID, about)
}
