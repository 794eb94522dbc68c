package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	certutil "k8s.io/client-go/util/cert"
)

// AddOn is another project's controller, as hack/build-controllers.sh builds it.
type AddOn struct {
	name string
	// crds and webhooks are paths in its module. Only the webhooks for these resources are registered.
	crds, webhooks string
	resources      []string
	// pods, if set, is the label of the pods that its webhooks see.
	pods string
	// config is its own part of the configuration file.
	config string
}

// addOnLabel is on the webhook configurations of an add-on, with its name.
const addOnLabel = "lab.invalid/add-on"

const ownCertificate = "internalCertManagement: {enable: false}\n"

// The add-ons.
var (
	JobSet = AddOn{
		name: "jobset", crds: "config/components/crd/bases", webhooks: "config/components/webhook/manifests.yaml",
		resources: []string{"jobsets", "pods"}, pods: "jobset.sigs.k8s.io/jobset-name",
		config: "apiVersion: config.jobset.x-k8s.io/v1alpha1\n" + ownCertificate,
	}
	LeaderWorkerSet = AddOn{
		name: "lws", crds: "config/crd/bases", webhooks: "config/webhook/manifests.yaml",
		resources: []string{"leaderworkersets", "pods"}, pods: "leaderworkerset.sigs.k8s.io/name",
		config: "apiVersion: config.lws.x-k8s.io/v1alpha1\n" + ownCertificate,
	}
	// Kueue manages a certificate of its own, or else it would read one from /etc. It serves the lab's all the same.
	Kueue = AddOn{
		name: "kueue", crds: "config/components/crd/bases", webhooks: "config/components/webhook/manifests.yaml",
		resources: []string{"jobs", "pods", "workloads", "clusterqueues", "resourceflavors"},
		pods:      "kueue.x-k8s.io/queue-name",
		config: `apiVersion: config.kueue.x-k8s.io/v1beta2
featureGates: {VisibilityOnDemand: false}
integrations: {frameworks: [batch/job, pod]}
resources: {excludeResourcePrefixes: [gpu-islands.io/]}
`,
	}
)

// BuildAddOns takes some minutes the first time.
func (p Programs) BuildAddOns(ctx context.Context) error {
	return runAloud(ctx, filepath.Join(p.Root, "hack", "build-controllers.sh"))
}

// manifests reads the files that match a pattern in one of the modules that Kueue depends on.
// JobSet and LeaderWorkerSet are among those, at the versions that are built.
func (p Programs) manifests(
	ctx context.Context, module, pattern string,
) (objects []*unstructured.Unstructured, err error) {
	pins := filepath.Join(p.Root, "hack", "controllers", "kueue")
	dir, err := Output(ctx, "go", "list", "-C", pins, "-m", "-f={{.Dir}}", module)
	files, _ := filepath.Glob(filepath.Join(strings.TrimSpace(dir), pattern))
	if err != nil || files == nil {
		return nil, errors.Join(err, fmt.Errorf("%s has no %s", module, pattern))
	}
	for _, file := range files {
		read, err := ReadManifests(file)
		if err != nil {
			return nil, err
		}
		objects = append(objects, read...)
	}
	return objects, nil
}

// InstallCRDs creates those of a pinned module, each with only the version that is stored.
func (c *Cluster) InstallCRDs(ctx context.Context, module, pattern string) error {
	crds, err := c.manifests(ctx, module, pattern)
	for _, crd := range crds {
		spec := crd.Object["spec"].(map[string]any)
		spec["versions"] = slices.DeleteFunc(spec["versions"].([]any), func(version any) bool {
			return version.(map[string]any)["storage"] != true
		})
		// With one version this is never called, but Kueue does not start without it.
		spec["conversion"] = map[string]any{"strategy": "Webhook", "webhook": map[string]any{
			"conversionReviewVersions": []any{"v1"}, "clientConfig": map[string]any{"url": "https://lab.invalid"},
		}}
		if err := c.Client.Create(ctx, crd); err != nil {
			return err
		}
	}
	for _, crd := range crds {
		var list unstructured.UnstructuredList
		group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
		versions, _, _ := unstructured.NestedStringSlice(crd.Object, "status", "storedVersions")
		kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "listKind")
		list.SetGroupVersionKind(schema.GroupVersionKind{Group: group, Version: versions[0], Kind: kind})
		err = errors.Join(err, Until(ctx, func() error { return c.Client.List(ctx, &list) }))
	}
	return err
}

// StartAddOn runs a controller as an admin, with its CRDs and its webhooks, and waits until those answer.
func (c *Cluster) StartAddOn(ctx context.Context, addOn AddOn) error {
	module, dir := "sigs.k8s.io/"+addOn.name, c.path(addOn.name)
	address, addressErr := c.FreeAddress()
	probes, probesErr := c.FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	cert, key, certErr := certutil.GenerateSelfSignedCertKey(host, nil, nil)
	config := addOn.config + fmt.Sprintf(`kind: Configuration
leaderElection: {leaderElect: false}
metrics: {bindAddress: "0"}
health: {healthProbeBindAddress: %q}
webhook: {host: %q, port: %s, certDir: %q}
`, probes, host, port, dir)
	secret := &corev1.Secret{}
	secret.Namespace, secret.Name = addOn.name+"-system", addOn.name+"-webhook-server-cert"
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: secret.Namespace}}
	if err := errors.Join(addressErr, probesErr, certErr, os.Mkdir(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "tls.crt"), cert, 0o600),
		os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600),
		os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600),
		c.Client.Create(ctx, namespace), c.Client.Create(ctx, secret),
		c.InstallCRDs(ctx, module, addOn.crds+"/*.yaml"),
	); err != nil {
		return err
	}
	process, err := c.Start(addOn.name, "env", "KUBECONFIG="+c.Kubeconfig,
		c.Tool(addOn.name), "--config="+filepath.Join(dir, "config.yaml"))
	if err != nil {
		return err
	}
	c.addOns[addOn.name] = process
	ready := &Daemon{Process: process, MetricsURL: "http://" + probes}
	if err := ready.AwaitReady(ctx); err != nil {
		return err
	}
	registrations, err := c.manifests(ctx, module, addOn.webhooks)
	for _, registration := range registrations {
		err = errors.Join(err, c.register(ctx, addOn, registration, "https://"+address, cert))
	}
	return err
}

// StopAddOn removes a controller's webhooks, and ends it. Its CRDs stay, so it cannot be started again.
func (c *Cluster) StopAddOn(ctx context.Context, addOn AddOn) error {
	process := c.addOns[addOn.name]
	if process == nil {
		return nil
	}
	defer process.Kill()
	_, err := c.Kubectl(ctx, "delete", "mutatingwebhookconfigurations,validatingwebhookconfigurations",
		"--selector="+addOnLabel+"="+addOn.name)
	return err
}

// register points one of an add-on's webhook configurations at its process. Both kinds have the fields that it needs.
func (c *Cluster) register(
	ctx context.Context, addOn AddOn, object *unstructured.Unstructured, url string, cert []byte,
) error {
	var given registrationv1.ValidatingWebhookConfiguration
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &given); err != nil {
		return err
	}
	given.Name += "-" + addOn.name
	metav1.SetMetaDataLabel(&given.ObjectMeta, addOnLabel, addOn.name)
	given.Webhooks = slices.DeleteFunc(given.Webhooks, func(w registrationv1.ValidatingWebhook) bool {
		return !slices.Contains(addOn.resources, w.Rules[0].Resources[0])
	})
	for i := range given.Webhooks {
		w := &given.Webhooks[i]
		target := url + *w.ClientConfig.Service.Path
		w.ClientConfig = registrationv1.WebhookClientConfig{URL: &target, CABundle: cert}
		if w.Rules[0].Resources[0] == "pods" {
			w.ObjectSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: addOn.pods, Operator: metav1.LabelSelectorOpExists},
			}}
		}
	}
	var err error
	if object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&given); err != nil {
		return err
	}
	return c.Client.Create(ctx, object)
}
