package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/renameio/v2"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

const (
	// kubeletDir is fixed for device plugins, so each node has its own in a mount namespace.
	kubeletDir   = "/var/lib/kubelet"
	topologyFile = "topology/topo.txt"
)

// node is a real kubelet and containerd.
type node struct {
	number     int
	name, home string
	// program is the kubelet's tool, and labels are those with which it registers its Node.
	program, labels     string
	flags               []string
	containerd, kubelet *lab.Process
}

func newNode(number int) *node {
	name := "node-" + strconv.Itoa(number)
	return &node{number: number, name: name, program: "kubelet", home: filepath.Join(cluster.Dir, name)}
}

// hostPath returns where a path under the node's kubelet directory is, seen from the test.
func (n *node) hostPath(path string) string { return filepath.Join(n.home, "kubelet", path) }

func (n *node) writeTopology(name string) error {
	t, err := topologyNamed(name)
	if err != nil {
		return err
	}
	return renameio.WriteFile(n.hostPath(topologyFile), []byte(t.String()), 0o644)
}

// topologyNamed returns a preset, or one of these, whose GPUs come four to a NUMA node:
// "islands-N", with N islands of four neighbours, and "crossed", whose two islands each span both NUMA nodes.
func topologyNamed(name string) (*topology.Topology, error) {
	if preset, ok := topology.Preset(name); ok {
		return preset, nil
	}
	islands, islandOf := 2, func(i int) int { return i / 2 % 2 }
	if name != "crossed" {
		if _, err := fmt.Sscanf(name, "islands-%d", &islands); err != nil {
			return nil, fmt.Errorf("no topology %q", name)
		}
		islandOf = func(i int) int { return i / 4 }
	}
	spec := topology.Spec{Links: topology.Matrix(4*islands, func(i, j int) topology.Link {
		if islandOf(i) == islandOf(j) {
			return topology.NV(2)
		}
		return topology.Link{Kind: topology.SYS}
	})}
	for i := range 4 * islands {
		spec.GPUs = append(spec.GPUs, topology.GPU{NUMA: []int{i / 4}})
	}
	return topology.New(spec)
}

func (n *node) cgroup() string { return filepath.Base(cluster.Dir) + "-" + n.name }

func (n *node) socket() string { return "/run/" + n.name + ".sock" }

// inside returns a command line that runs in the node's mount namespace.
func (n *node) inside(tool string, args ...string) []string {
	namespace := fmt.Sprintf("--mount=/proc/%d/ns/mnt", n.containerd.PID())
	return append([]string{"nsenter", namespace, cluster.Tool(tool)}, args...)
}

func (n *node) ctr(ctx context.Context, args ...string) error {
	argv := n.inside("ctr", append([]string{"--address", n.socket(), "--namespace", "k8s.io"}, args...)...)
	_, err := lab.Output(ctx, argv[0], argv[1:]...)
	return err
}

func (n *node) start(ctx context.Context, images string) (err error) {
	// A kubelet kills the pods that it finds under its cgroup and does not know.
	if err := errors.Join(makeCgroup(n.cgroup()), n.writeConfig(""), n.writeTopology("two-islands")); err != nil {
		return err
	}
	mounts := `mount --bind "$0/kubelet" ` + kubeletDir + `; mount --bind "$0/log" /var/log; `
	if n == other {
		if err := n.writeNUMANodes(); err != nil {
			return err
		}
		mounts += `mount --bind "$0/numa" /sys/devices/system/node; `
	}
	n.containerd, err = cluster.Start(n.name+"-containerd", "unshare", "--mount", "sh", "-ec",
		mounts+`mount --make-rshared /; exec containerd --config "$0/containerd.toml"`, n.home)
	if err != nil {
		return err
	}
	if err := n.containerd.Await(ctx, func() error {
		_, err := os.Stat(n.socket())
		return err
	}); err != nil {
		return err
	}
	if err := n.ctr(ctx, "images", "import", images); err != nil {
		return err
	}
	config := filepath.Join(n.home, "kubelet.yaml")
	n.kubelet, err = cluster.Start(n.name+"-kubelet", n.inside(n.program, append(n.flags, "--config", config,
		"--kubeconfig", cluster.Kubeconfig, "--hostname-override", n.name,
		"--node-ip", hostAddress, "--node-labels="+n.labels)...)...)
	if err != nil {
		return err
	}
	return n.kubelet.Await(ctx, func() error {
		_, err := cluster.Kubectl(ctx, "wait", "--for=condition=Ready", "node/"+n.name, "--timeout=5s")
		return err
	})
}

// writeNUMANodes makes the sysfs tree from which the kubelet learns that the machine has two NUMA nodes.
func (n *node) writeNUMANodes() (err error) {
	for id, distances := range []string{"10 20", "20 10"} {
		dir := filepath.Join(n.home, "numa", "node"+strconv.Itoa(id))
		err = errors.Join(err, os.MkdirAll(dir, 0o750),
			os.WriteFile(filepath.Join(dir, "meminfo"), fmt.Appendf(nil, "Node %d MemTotal: 4194304 kB\n", id), 0o600),
			os.WriteFile(filepath.Join(dir, "distance"), []byte(distances+"\n"), 0o600))
	}
	cpus, _ := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*")
	for i, cpu := range cpus {
		link := filepath.Join(n.home, "numa", "node"+strconv.Itoa(i%2), filepath.Base(cpu))
		err = errors.Join(err, os.Symlink(cpu, link))
	}
	return err
}

func makeCgroup(name string) (err error) {
	for _, tree := range cgroupTrees() {
		group := filepath.Join(tree, name)
		err = errors.Join(err, os.MkdirAll(group, 0o750))
		// Under cgroup v1, a new cpuset is empty and takes no process.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, readErr := os.ReadFile(filepath.Join(tree, file)); readErr == nil {
				err = errors.Join(err, os.WriteFile(filepath.Join(group, file), value, 0o600))
			}
		}
	}
	return err
}

// writeConfig adds extra to the kubelet's configuration.
func (n *node) writeConfig(extra string) (err error) {
	for _, dir := range []string{filepath.Join("kubelet", filepath.Dir(topologyFile)), "log", "cni", "cdi"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(n.home, dir), 0o750))
	}
	for name, text := range map[string]string{
		"cni/pods.conf": fmt.Sprintf(`{
  "cniVersion": "0.4.0", "name": %[1]q, "type": "bridge", "bridge": %[1]q, "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "203.0.113.%[2]d/26"}
}`, n.name, 64*(n.number-1)),

		"containerd.toml": fmt.Sprintf(`version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
root = "%[1]s/containerd"
state = "/run/%[2]s"
[grpc]
address = %[3]q
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %[4]q
disable_hugetlb_controller = true
restrict_oom_score_adj = true
enable_cdi = true
cdi_spec_dirs = ["%[1]s/cdi"]
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = %[5]q
conf_dir = "%[1]s/cni"
`, n.home, n.name, n.socket(), lab.Image, cluster.Tools),

		"kubelet.yaml": fmt.Sprintf(`apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://%s
cgroupRoot: /%s
port: %d
healthzPort: 0
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
nodeStatusUpdateFrequency: 1s
volumePluginDir: /var/lib/kubelet/volume-plugins
# The rest keeps the kubelet from depending on, or changing, the host's settings.
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
failCgroupV1: false
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
%s
`, n.socket(), n.cgroup(), 10300+n.number, extra),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(n.home, name), []byte(text), 0o600))
	}
	return err
}
