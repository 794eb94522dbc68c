package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

// Cluster is etcd and kube-apiserver, and whatever else is started in it.
type Cluster struct {
	Programs
	// Dir holds the cluster's data, and a log for each process.
	Dir string
	// Kubeconfig, Config, Client and Clientset are an admin's.
	Kubeconfig string
	Config     *rest.Config
	Client     client.Client
	Clientset  kubernetes.Interface
	APIServer  *Process

	server   string
	mu       sync.Mutex
	cleanups []func()
	// addOns has the process of each that was started, by its name.
	addOns map[string]*Process
}

// Options change how kube-apiserver is started.
type Options struct {
	// Address is its own. If that is empty, it gets a free port on loopback.
	Address string
	// Flags replace those for a cluster without kubelets or kube-controller-manager.
	Flags []string
	// MoreFlags are added to either.
	MoreFlags []string
}

// silenceClients discards what the lab's own clients log each time that it stops something. It acts only once, since
// klog's logger may not be set while clients run.
var silenceClients = sync.OnceFunc(func() {
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
})

// Start returns a cluster whose API server is ready. If it fails, nothing is left running.
func Start(ctx context.Context, programs Programs, dir string, options Options) (*Cluster, error) {
	silenceClients()
	c := &Cluster{Programs: programs, Dir: dir, addOns: map[string]*Process{}}
	if err := c.startControlPlane(ctx, options); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// OnStop adds a step to [Cluster.Stop]. Later steps run first.
func (c *Cluster) OnStop(cleanup func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleanups = append(c.cleanups, cleanup)
}

// Stop ends everything that was started in the cluster. It leaves Dir alone.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cleanup := range slices.Backward(c.cleanups) {
		cleanup()
	}
	c.cleanups = nil
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

// CAFile returns the certificate that the API server made for itself.
func (c *Cluster) CAFile() string { return c.path("certs/apiserver.crt") }

func (c *Cluster) startControlPlane(ctx context.Context, options Options) error {
	etcd, etcdErr := c.FreeAddress()
	peer, peerErr := c.FreeAddress()
	address, addressErr := c.FreeAddress()
	key, keyErr := keyutil.MakeEllipticPrivateKeyPEM()
	token := rand.Text()
	if err := errors.Join(etcdErr, peerErr, addressErr, keyErr,
		os.WriteFile(c.path("accounts.key"), key, 0o600),
		os.WriteFile(c.path("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
	); err != nil {
		return err
	}
	if options.Address != "" {
		address = options.Address
	}
	if options.Flags == nil {
		options.Flags = []string{
			"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
			"--service-cluster-ip-range=198.51.100.0/24",
			"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		}
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	c.server = "https://" + address

	if _, err := c.Start("etcd", "env", "ETCD_UNSUPPORTED_ARCH=arm64", c.Tool("etcd"),
		"--data-dir="+c.path("etcd"), "--unsafe-no-fsync", "--listen-peer-urls=http://"+peer,
		"--listen-client-urls=http://"+etcd, "--advertise-client-urls=http://"+etcd); err != nil {
		return err
	}
	c.APIServer, err = c.Start("kube-apiserver", append([]string{
		c.Tool("kube-apiserver"), "--etcd-servers=http://" + etcd, "--cert-dir=" + c.path("certs"),
		"--bind-address=" + host, "--secure-port=" + port,
		"--token-auth-file=" + c.path("tokens.csv"), "--authorization-mode=RBAC",
		"--anonymous-auth=false", "--allow-privileged",
		"--service-account-issuer=https://lab.invalid",
		"--service-account-key-file=" + c.path("accounts.key"),
		"--service-account-signing-key-file=" + c.path("accounts.key"),
	}, slices.Concat(options.Flags, options.MoreFlags)...)...)
	if err != nil {
		return err
	}
	if c.Kubeconfig, err = c.writeKubeconfig("admin", token); err != nil {
		return err
	}
	return c.APIServer.Await(ctx, func() error { return c.connect(ctx) })
}

func (c *Cluster) connect(ctx context.Context) (err error) {
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return err
	}
	c.Config.QPS = -1
	if c.Clientset, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	for _, path := range []string{"/readyz", "/api/v1/namespaces/default"} {
		if err := c.Clientset.CoreV1().RESTClient().Get().AbsPath(path).Do(ctx).Error(); err != nil {
			return err
		}
	}
	admin, err := ClientFor(c.Kubeconfig)
	c.Client = promising{admin}
	return err
}

// ClientFor returns a client for the built-in kinds and GPUTopologies.
func ClientFor(kubeconfig string) (client.Client, error) {
	scheme := runtime.NewScheme()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err := errors.Join(err, clientscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config.QPS = -1
	return client.New(config, client.Options{Scheme: scheme})
}

func (c *Cluster) writeKubeconfig(user, token string) (string, error) {
	path := c.path(user + ".kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: c.server, CertificateAuthority: c.CAFile()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: user}},
		CurrentContext: "lab",
	}, path)
}

// Kubectl runs kubectl as the admin.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	flags := []string{"--kubeconfig", c.Kubeconfig, "--cache-dir", c.path("kubectl")}
	return Output(ctx, c.Tool("kubectl"), append(flags, args...)...)
}

// StartControllers runs kube-controller-manager, with any further flags.
func (c *Cluster) StartControllers(flags ...string) error {
	_, err := c.Start("kube-controller-manager", append([]string{
		c.Tool("kube-controller-manager"), "--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--root-ca-file=" + c.CAFile(), "--flex-volume-plugin-dir=" + c.path("flex"),
	}, flags...)...)
	return err
}

// StartStockScheduler runs kube-scheduler with no configuration, as the cluster's default scheduler.
func (c *Cluster) StartStockScheduler(flags ...string) (*Process, error) {
	return c.Start("kube-scheduler", append([]string{
		c.Tool("kube-scheduler"), "--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
	}, flags...)...)
}
