package main

import (
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// leastGCPercent is below Go's 100, because most of a large heap is a cache that lives on.
	leastGCPercent = 35
	// A small heap may grow by gcHeadroom, within mostGCPercent. Otherwise a few calls would fill it, and the collector
	// would run all the time.
	gcHeadroom    = 32 << 20
	mostGCPercent = 200
)

// paceCollector keeps the garbage collector's percentage in step with the live heap. It does not return.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	wait.Forever(func() {
		metrics.Read(live)
		percent := 100 * gcHeadroom / max(live[0].Value.Uint64(), 1)
		debug.SetGCPercent(int(min(max(percent, leastGCPercent), mostGCPercent)))
	}, time.Second)
}
