package health

import (
	"fmt"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
)

// applicationXIDs leave the GPU in service.
var applicationXIDs = []uint64{13, 31, 43, 45, 68, 109}

// meanings says what XIDs are about.
var meanings = map[string][]uint64{
	"an application's error":                     applicationXIDs,
	"a memory error that could not be corrected": {48, 94, 95, 140},
	"a high rate of corrected memory errors":     {92},
	"bad memory was marked for remapping":        {inventory.XIDRemapPending},
	"bad memory could not be remapped":           {inventory.XIDRemapFailed},
	"an NVLink error":                            {74, 144, 145, 146, 147, 148, 149, 150},
	"the GPU has fallen off the bus":             {79},
	"the GPU's firmware has failed":              {61, 62, 119, 120},
	"the driver asks for a recovery action":      {inventory.XIDRecoveryAction},
}

// counts reports whether an XID takes its GPU out of service.
func counts(s config.Settings, xid uint64) bool {
	return s.EnabledXIDs.Has(xid) || !s.DisabledXIDs.Has(xid) && !slices.Contains(applicationXIDs, xid)
}

// reasonFor puts a sign in words.
func reasonFor(sign inventory.Sign) string {
	switch {
	case sign.Cause == inventory.Lost:
		return "the GPU is lost: " + sign.Detail
	case sign.Detail != "":
		return sign.Detail
	}
	for meaning, xids := range meanings {
		if slices.Contains(xids, sign.XID) {
			return fmt.Sprintf("XID %d: %s", sign.XID, meaning)
		}
	}
	return fmt.Sprintf("XID %d: see NVIDIA's XID catalog", sign.XID)
}
