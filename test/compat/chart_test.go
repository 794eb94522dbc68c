package compat

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestChartDefaults(t *testing.T) {
	present := read(t, filepath.Join(programs.Chart(), "values.yaml"))
	for _, r := range releases {
		// Users copy the whole file, and the schema refuses a key that it does not know.
		r.sample(t, "values.yaml", present)
		render(t, "--values", r.path("values.yaml"))
	}
	wantKept(t, "chart-defaults.txt", values(t, "", present))
}

// The facts are what each file of values adds to the chart's objects.
func TestChartValuesKeepTheirEffect(t *testing.T) {
	plain := render(t)
	var facts []string
	for _, name := range []string{"scheduler", "extender", "operator"} {
		for _, fact := range render(t, "--values", filepath.Join("testdata", "values", name+".yaml")) {
			if !slices.Contains(plain, fact) {
				facts = append(facts, name+": "+fact)
			}
		}
	}
	wantKept(t, "chart-effects.txt", facts)
}

// An upgrade fails if a selector changes, and leaves an object behind if its name does.
func TestChartObjectsKeepTheirSelectors(t *testing.T) {
	isOther := func(fact string) bool {
		return !strings.Contains(fact, ".spec.selector.") && !strings.Contains(fact, ".metadata.name = ")
	}
	wantKept(t, "chart-selectors.txt", slices.DeleteFunc(render(t), isOther))
}

func render(t *testing.T, flags ...string) (facts []string) {
	t.Helper()
	objects, err := programs.Render(t.Context(), append(flags, "--kube-version=1.34.3")...)
	must(t, err)
	for _, object := range objects {
		document, err := object.MarshalJSON()
		must(t, err)
		// The webhook's entry for pods has a new name, since Helm could not roll back the path of an old one.
		document = bytes.ReplaceAll(document, []byte(`"pods.review.gpu-islands.io"`), []byte(`"pods.gpu-islands.io"`))
		// Roles, alerts and whole files change with the code that they serve, and the rest with the version.
		facts = append(facts, values(t, object.GetKind()+"/"+object.GetName(), string(document),
			".rules", ".data.config.yaml", ".data.gpu-islands.json", "checksum", "version", "helm.sh/chart")...)
	}
	unpinned := func(fact string) bool { return strings.Contains(fact, `.image = "ghcr.io/`) }
	return slices.DeleteFunc(facts, unpinned)
}

func TestCRD(t *testing.T) {
	crd := read(t, filepath.Join(programs.Root, "config", "crd", "gpu-islands.io_gputopologies.yaml"))
	facts := values(t, "", crd, ".description", ".message", ".metadata.annotations")
	for i := range facts {
		facts[i] = strings.NewReplacer(".schema.openAPIV3Schema", "", ".properties", "").Replace(facts[i])
	}
	wantKept(t, "crd.txt", facts)
}
