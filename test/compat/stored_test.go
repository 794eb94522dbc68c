package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// replacers swap what differs from run to run for the words that stand for it in samples, and back.
func (s *scene) replacers(t *testing.T) (toSample, fromSample *strings.Replacer) {
	pairs := []string{strings.TrimSpace(read(t, "/proc/sys/kernel/random/boot_id")), "BOOT-ID"}
	for _, pod := range s.pods {
		pairs = append(pairs, string(pod.UID), "UID-OF-"+pod.Name)
	}
	back := slices.Clone(pairs)
	slices.Reverse(back)
	return strings.NewReplacer(pairs...), strings.NewReplacer(back...)
}

// topology returns a GPUTopology as YAML, with only its name for metadata.
func (s *scene) topology(t *testing.T, node string) string {
	var object v1alpha1.GPUTopology
	must(t, s.Client.Get(t.Context(), client.ObjectKey{Name: node}, &object))
	object.TypeMeta = metav1.TypeMeta{APIVersion: "gpu-islands.io/v1alpha1", Kind: "GPUTopology"}
	object.ObjectMeta = metav1.ObjectMeta{Name: node}
	text, err := yaml.Marshal(object)
	must(t, err)
	toSample, _ := s.replacers(t)
	return toSample.Replace(string(text))
}

// wantWhole checks that a document has every value of a sample.
func wantWhole(t *testing.T, name, sample, document string, except ...string) {
	t.Helper()
	kept := values(t, name, document)
	for _, fact := range values(t, name, sample, except...) {
		if !slices.Contains(kept, fact) {
			t.Errorf("lost: %s", fact)
		}
	}
}

// openTopology sends stored GPUTopologies through the API server and the Go type.
func (s *scene) openTopology(t *testing.T, r release) {
	for _, node := range []string{"worn", "railed", "shared"} {
		sample := r.sample(t, "gputopology-"+node+".yaml", s.topology(t, node))
		var object v1alpha1.GPUTopology
		must(t, yaml.UnmarshalStrict([]byte(sample), &object))
		_, err := object.Spec.Topology()
		must(t, err)
		object.Name = "stored-" + node
		must(t, s.Client.Create(t.Context(), &object, client.FieldValidation(metav1.FieldValidationStrict)))
		wantWhole(t, node, sample, s.topology(t, object.Name), ".metadata")
	}
}

func stateFile(pluginDir, name string) string { return filepath.Join(pluginDir, "gpu-islands", name) }

// awaitRewritten returns a state file once it has these words, and so has been written from what the plugin read.
func (s *scene) awaitRewritten(t *testing.T, file, words string) (text string) {
	t.Helper()
	toSample, _ := s.replacers(t)
	must(t, lab.Until(t.Context(), func() error {
		data, err := os.ReadFile(file)
		if text = toSample.Replace(string(data)); err == nil && !strings.Contains(text, words) {
			err = fmt.Errorf("no %q in %s: %s", words, file, text)
		}
		return err
	}))
	return text
}

// openState restarts a plugin on the release's files. It must publish what the release did, down to the times
// of the faults, and write back all that it has read.
func (s *scene) openState(t *testing.T, r release) {
	must(t, s.worn.Plugin.Stop())
	s.MustKubectl(t, "delete", "gputopology", "worn")
	toSample, fromSample := s.replacers(t)
	samples := map[string]string{}
	for _, name := range []string{"holders.json", "health.json"} {
		file := stateFile(s.worn.PluginDir, name)
		samples[name] = r.sample(t, name, toSample.Replace(read(t, file)))
		must(t, os.WriteFile(file, []byte(fromSample.Replace(samples[name])), 0o600))
	}
	must(t, s.worn.Plugin.Start())
	s.awaitField(t, "worn", ".status.phase", "Serving")
	s.awaitField(t, "worn", ".status.summary.free", "2")
	wantWhole(t, "worn", read(t, r.path("gputopology-worn.yaml")), s.topology(t, "worn"), ".phaseSince")

	s.run(t, lab.Pod("later", 1, lab.Holding("worn", 4)))
	s.writeMatrix(t, 1, fault, "simulate GPU5 xid 48")
	for name, news := range map[string]string{"holders.json": "later", "health.json": "XID 48"} {
		wantWhole(t, name, samples[name], s.awaitRewritten(t, stateFile(s.worn.PluginDir, name), news))
	}
}

// openGPUs starts a plugin on a mock driver whose GPUs are lost, so that all it knows of them is from the file.
// The driver counts one more than the file has, which makes the plugin write the file again.
func (s *scene) openGPUs(t *testing.T, r release) {
	driver := t.TempDir()
	library := filepath.Join(driver, "usr", "lib64", "libnvidia-ml.so.1")
	must(t, os.MkdirAll(filepath.Dir(library), 0o750))
	run(t, "gcc", "-shared", "-fPIC", "-o", library, filepath.Join("testdata", "lost-gpus.c"))

	kubelet, err := s.StartKubelet(t.Context(), "lost", nil)
	must(t, err)
	_, fromSample := s.replacers(t)
	file, sample := stateFile(kubelet.PluginDir, "gpus.json"), read(t, r.path("gpus.json"))
	must(t, os.MkdirAll(filepath.Dir(file), 0o750))
	must(t, os.WriteFile(file, []byte(fromSample.Replace(sample)), 0o600))
	_, err = s.StartPlugin(t.Context(), kubelet.Name, kubelet.PluginDir, kubelet.PodResourcesSocket,
		"--driver-root-ctr-path="+driver, "--mig-strategy=mixed")
	must(t, err)

	wantWhole(t, "gpus.json", sample, s.awaitRewritten(t, file, "GPU-lost-4"))
	s.awaitField(t, "lost", ".status.phase", "Serving")
	varying := []string{".nics", ".warnings", ".reason", ".since", ".phaseSince"}
	must(t, r.lost(t, "lost-gpus.txt", values(t, "", s.topology(t, "lost"), varying...)))
}
