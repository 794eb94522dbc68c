package deviceplugin

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/health"
)

// startPatience is how long a container's start is held in one call. The kubelet waits 30 s for the answer.
const startPatience = 20 * time.Second

// PreStartContainer holds a container back while another's still runs on its GPUs, or while its pod is require and
// has lost its links. Unlike the calls of an admission, this holds up no other pod, and the kubelet repeats it after
// an error.
func (p plugin) PreStartContainer(
	ctx context.Context, request *pluginapi.PreStartContainerRequest,
) (*pluginapi.PreStartContainerResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	ids := request.GetDevicesIds()
	lingering, vacated := p.Ledger.AwaitDeparted(ctx, ids)
	if !vacated {
		return nil, status.Errorf(codes.Unavailable, names.MessagePrefix+"the containers of the deleted pod %s "+
			"still run on this container's GPUs; it starts when they have stopped", lingering.Key())
	}
	if text := p.lostLinks(ids); text != "" {
		return nil, status.Errorf(codes.Unavailable, names.MessagePrefix+"the pod's policy is require, but NVLinks "+
			"have failed, and it would run on %s; delete the pod, or it starts when they are back", text)
	}
	return &pluginapi.PreStartContainerResponse{}, nil
}

// lostLinks describes the GPUs of the require pod that holds these, if a failure has left them unlinked. A pod that
// was admitted to unlinked GPUs under another policy is not held back.
func (s *Server) lostLinks(ids []string) string {
	state := s.State()
	for _, h := range state.Holders {
		gpus := state.Set(h.GPUs...)
		pod := state.Pods[h.Key()]
		if pod == nil || gpus&state.Set(ids...) == 0 || state.Topology.Linked(gpus) {
			continue
		}
		within := func(link health.DegradedLink) bool { return gpus.Contains(link.GPUs) }
		if slices.ContainsFunc(state.Degraded, within) && s.requiresLinked(pod) {
			return describe.Set(state.Topology, gpus)
		}
	}
	return ""
}
