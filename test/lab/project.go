package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

// Namespace is where the chart is installed.
const Namespace = "gpu-islands"

// Tools are what a cluster with stand-in nodes needs from [Prepare].
var Tools = []string{"etcd", "kube-apiserver", "kube-scheduler", "kubectl", "helm"}

// StartProject installs the chart, and runs the extender and kube-scheduler. It returns the extender, ready.
func (c *Cluster) StartProject(ctx context.Context) (*Daemon, error) {
	if err := c.InstallChart(ctx); err != nil {
		return nil, err
	}
	extender, err := c.StartExtender(ctx, "scheduler-extender")
	if err == nil {
		_, err = c.StartScheduler(ctx, names.Project, extender)
	}
	return extender, err
}

// Render returns the chart's objects, without its hooks.
func (p Programs) Render(ctx context.Context, flags ...string) ([]*unstructured.Unstructured, error) {
	args := []string{"template", "gpu-islands", p.Chart(), "--namespace", Namespace, "--no-hooks"}
	manifests, err := Output(ctx, p.Tool("helm"), append(args, flags...)...)
	if err != nil {
		return nil, err
	}
	return decodeManifests(manifests)
}

// ReadManifests returns the objects of a YAML file.
func ReadManifests(path string) ([]*unstructured.Unstructured, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return decodeManifests(string(text))
}

func decodeManifests(text string) (objects []*unstructured.Unstructured, err error) {
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); err == nil; {
		object := &unstructured.Unstructured{}
		if err = decoder.Decode(object); err == nil && object.GetKind() != "" {
			objects = append(objects, object)
		}
	}
	if errors.Is(err, io.EOF) {
		return objects, nil
	}
	return nil, err
}

// InstallChart creates all of the chart, with these helm flags, but its pods and its webhook.
// The lab runs the pods' programs as processes, under the chart's accounts. It also leaves out the policy that fixes
// the mode, which does not bind a release of helm.
func (c *Cluster) InstallChart(ctx context.Context, flags ...string) error {
	server, err := c.Clientset.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	version := "--kube-version=" + server.Major + "." + strings.TrimSuffix(server.Minor, "+") + ".0"
	objects, err := c.Render(ctx, append([]string{version}, flags...)...)
	err = errors.Join(err, c.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}))
	for _, object := range objects {
		if object.GetName() == "gpu-islands-mode" {
			continue
		}
		if !slices.Contains([]string{"DaemonSet", "Deployment", "MutatingWebhookConfiguration"}, object.GetKind()) {
			err = errors.Join(err, c.Client.Create(ctx, object))
		}
	}
	if err != nil {
		return err
	}
	return Until(ctx, func() error { return c.Client.List(ctx, &v1alpha1.GPUTopologyList{}) })
}

// Account returns a kubeconfig for one of the chart's service accounts. The file is named after user.
// The token is tied to bound, unless that is nil.
func (c *Cluster) Account(
	ctx context.Context, account, user string, bound *authenticationv1.BoundObjectReference,
) (string, error) {
	const month = 30 * 24 * 3600
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(month)), BoundObjectRef: bound},
	}
	accounts := c.Clientset.CoreV1().ServiceAccounts(Namespace)
	reply, err := accounts.CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return c.writeKubeconfig(user, reply.Status.Token)
}

// Daemon is one of the project's commands.
type Daemon struct {
	*Process
	// MetricsURL serves /metrics and the probes. URL is the extender's own.
	MetricsURL, URL string
	kubeconfig      string
}

// Get returns a page from the metrics address, or an error unless its status is 200.
func (d *Daemon) Get(ctx context.Context, path string) (string, error) {
	status, body, err := Request(ctx, http.MethodGet, d.MetricsURL+path, "")
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s: status %d: %s", path, status, body)
	}
	return body, err
}

// AwaitReady waits for /readyz.
func (d *Daemon) AwaitReady(ctx context.Context) error {
	return d.Await(ctx, func() error {
		_, err := d.Get(ctx, "/readyz")
		return err
	})
}

// Request makes one HTTP request.
func Request(ctx context.Context, method, url, body string) (status int, reply string, err error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func (c *Cluster) startDaemon(
	ctx context.Context, name, command, account string,
	bound *authenticationv1.BoundObjectReference, flags []string,
) (*Daemon, error) {
	kubeconfig, accountErr := c.Account(ctx, account, name, bound)
	metrics, err := c.FreeAddress()
	if err := errors.Join(accountErr, err); err != nil {
		return nil, err
	}
	argv := []string{c.Command(command), "--kubeconfig=" + kubeconfig, "--metrics-bind-address=" + metrics}
	process, err := c.Start(name, append(argv, flags...)...)
	return &Daemon{Process: process, MetricsURL: "http://" + metrics, kubeconfig: kubeconfig}, err
}

// StartExtender runs the extender. It does not wait for it to be ready.
func (c *Cluster) StartExtender(ctx context.Context, name string, flags ...string) (*Daemon, error) {
	address, err := c.FreeAddress()
	if err != nil {
		return nil, err
	}
	return c.StartExtenderAt(ctx, name, address, flags...)
}

// StartExtenderAt is [Cluster.StartExtender] at an address from [Cluster.FreeAddress], such as a stopped extender's.
func (c *Cluster) StartExtenderAt(ctx context.Context, name, address string, flags ...string) (*Daemon, error) {
	extender, err := c.startDaemon(ctx, name, "scheduler-extender", "gpu-islands-scheduler", nil,
		append([]string{"--bind-address=" + address, "--namespace=" + Namespace}, flags...))
	if err != nil {
		return nil, err
	}
	extender.URL = "http://" + address
	return extender, nil
}

// StartScheduler runs kube-scheduler with the chart's configuration, once the extender is ready.
// Under any other scheduler name than the project's, it takes no lease.
func (c *Cluster) StartScheduler(
	ctx context.Context, name string, extender *Daemon, flags ...string,
) (*Process, error) {
	var chart corev1.ConfigMap
	key := client.ObjectKey{Namespace: Namespace, Name: "gpu-islands-scheduler"}
	if err := c.Client.Get(ctx, key, &chart); err != nil {
		return nil, err
	}
	config := strings.Replace(chart.Data["config.yaml"], "http://127.0.0.1:8888", extender.URL, 1)
	connection := fmt.Sprintf("clientConnection:\n  kubeconfig: %q\n", extender.kubeconfig)
	config = strings.Replace(config, "clientConnection:\n", connection, 1)
	if name != names.Project {
		config = strings.ReplaceAll(config, "schedulerName: "+names.Project, "schedulerName: "+name)
		config = strings.ReplaceAll(config, "leaderElect: true", "leaderElect: false")
	}
	file := c.path(name + ".yaml")
	if err := errors.Join(os.WriteFile(file, []byte(config), 0o600), extender.AwaitReady(ctx)); err != nil {
		return nil, err
	}
	return c.Start("kube-scheduler-"+name, append([]string{
		c.Tool("kube-scheduler"), "--config=" + file, "--secure-port=0",
		"--feature-gates=DRAExtendedResource=true,SchedulerAsyncPreemption=false", // as in the chart
	}, flags...)...)
}
