package plugin

import (
	"context"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/names"
	settings "github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
	"github.com/gpu-islands/gpu-islands/internal/node/offer"
)

// Lister is the kubelet's pod-resources API.
type Lister interface {
	List(ctx context.Context) (kubelet.Pods, error)
}

// Source finds the node's GPUs.
type Source interface {
	Discover() (inventory.Inventory, error)
	// Wait returns when the next discovery is due.
	Wait(ctx context.Context)
}

// SpecWriter is a [Source] that has a driver, and so can describe its devices to CDI.
type SpecWriter interface {
	WriteSpecs(o *offer.Offer, parts []inventory.Part) (offer.CDI, error)
}

// PublishOnly says when the plugin leaves the GPUs to another.
type PublishOnly string

// The choices.
const (
	PublishAndServe PublishOnly = "false"
	PublishAlone    PublishOnly = "true"
	// PublishUntilEnabled serves only while the node has the label that enables it.
	PublishUntilEnabled PublishOnly = "until-enabled"
)

// Config is what a plugin is told.
type Config struct {
	NodeName      string
	Dir           kubelet.Dir
	PublishOnly   PublishOnly
	DefaultPolicy names.Policy
	// PodUID is the plugin's own pod, if it runs in one.
	PodUID types.UID
	// NUMAPolicy and NUMAScope are the kubelet's Topology Manager settings. They matter only with ReportNUMA.
	ReportNUMA   bool
	NUMAPolicy   names.NUMAPolicy
	NUMAScope    names.NUMAScope
	PodResources Lister

	// Settings are read again whenever their config file changes, and at each signal on Reload.
	Settings *settings.Sources
	Reload   <-chan os.Signal
	// OperatorDir, if set, is where the GPU Operator marks the driver as ready.
	OperatorDir string
	Open        func(settings.Settings) (Source, error)

	// RecoveryTime is how long a GPU must be well before it is served again.
	RecoveryTime time.Duration
	BootID       string
}

// aligned reports whether the kubelet narrows the choice of GPUs by NUMA node.
func (c Config) aligned() bool { return c.ReportNUMA && c.NUMAPolicy != names.NUMANone }
