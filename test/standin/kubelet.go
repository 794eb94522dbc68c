// Package standin stands in for a kubelet where there is no root. It speaks the real device-plugin and
// pod-resources APIs and admits pods as the kubelet does, but it runs no containers.
package standin

import (
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"sync"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	resourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// Kubelet is one node.
type Kubelet struct {
	Name                          string
	PluginDir, PodResourcesSocket string

	api     kubernetes.Interface
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	servers []*grpc.Server
	// plugins holds the connected plugin of each resource.
	plugins map[string]*connection
	pods    map[types.UID]*admitted
}

// Start creates the Node and serves in dir, until Stop.
func Start(
	ctx context.Context, api kubernetes.Interface, name string, labels map[string]string, dir string,
) (*Kubelet, error) {
	k := &Kubelet{
		Name:               name,
		PluginDir:          filepath.Join(dir, "plugins"),
		PodResourcesSocket: filepath.Join(dir, "pods.sock"),
		api:                api,
		pods:               map[types.UID]*admitted{},
	}
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("64"),
		corev1.ResourceMemory: resource.MustParse("512Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: "stand-in"},
		},
	}
	maps.Copy(node.Labels, labels)
	if _, err := api.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	k.life, k.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := errors.Join(os.MkdirAll(k.PluginDir, 0o750), k.Restart()); err != nil {
		k.Stop()
		return nil, err
	}
	k.workers.Go(k.watchPods)
	return k, nil
}

// Restart does to plugins what a starting kubelet does: it hangs up, deletes their sockets, and listens anew.
func (k *Kubelet) Restart() error {
	k.hangUp()
	sockets, err := filepath.Glob(filepath.Join(k.PluginDir, "*.sock"))
	for _, socket := range sockets {
		err = errors.Join(err, os.Remove(socket))
	}
	resources, plugins := grpc.NewServer(), grpc.NewServer()
	resourcesapi.RegisterPodResourcesListerServer(resources, lister{kubelet: k})
	pluginapi.RegisterRegistrationServer(plugins, registrar{kubelet: k})
	registration := filepath.Join(k.PluginDir, "kubelet.sock")
	return errors.Join(err, k.serve(resources, k.PodResourcesSocket), k.serve(plugins, registration))
}

func (k *Kubelet) serve(server *grpc.Server, socket string) error {
	listener, err := new(net.ListenConfig).Listen(k.life, "unix", socket)
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.servers = append(k.servers, server)
	k.workers.Go(func() { _ = server.Serve(listener) }) // it returns when stopped
	return nil
}

func (k *Kubelet) hangUp() {
	k.mu.Lock()
	servers, plugins := k.servers, k.plugins
	k.servers, k.plugins = nil, map[string]*connection{}
	k.mu.Unlock()
	for _, server := range servers {
		server.Stop()
	}
	for _, plugin := range plugins {
		_ = plugin.conn.Close()
	}
}

// Stop ends the stand-in. The Node stays.
func (k *Kubelet) Stop() {
	k.end()
	k.hangUp()
	k.workers.Wait()
}
