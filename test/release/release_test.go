// Package release checks the commands as users get them, away from the checkout.
package release

import (
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

const module = "github.com/gpu-islands/gpu-islands"

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := lab.OutputWithin(t.Context(), lab.BuildTimeout, program, args...)
	must(t, err)
	return strings.TrimSpace(out)
}

// away returns the checkout, and leaves it for a new folder.
func away(t *testing.T) (root, dir string) {
	t.Helper()
	root, rootErr := lab.Root()
	dir, err := os.MkdirTemp("", "gpu-islands-release-") //nolint:usetesting // t.TempDir is too long for a socket
	must(t, rootErr, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	t.Chdir(dir)
	run(t, filepath.Join(root, "hack", "fetch-tools.sh"), lab.Tools...)
	return root, dir
}

// mainJob lands a pod on an island with these commands, and has the kubectl plugin confirm it.
func mainJob(t *testing.T, programs lab.Programs, dir, version string) {
	t.Helper()
	for _, command := range []string{"device-plugin", "scheduler-extender", "kubectl-islands"} {
		if got := run(t, programs.Command(command), "--version"); !strings.HasSuffix(got, " version "+version) {
			t.Errorf("%s --version prints %q, want %s", command, got, version)
		}
	}
	cluster, err := lab.Start(t.Context(), programs, dir, lab.Options{})
	must(t, err)
	defer cluster.Stop()
	_, err = cluster.StartProject(t.Context())
	must(t, err)
	node, err := cluster.AddNode(t.Context(), "node", nil, "--topology-file=two-islands", "--device-id-strategy=index")
	must(t, err)
	small, large := lab.Pod("small", 1, lab.Holding("node", 0)), lab.Pod("large", 4, lab.WithPolicy(names.Require))
	must(t, cluster.Client.Create(t.Context(), small), cluster.AwaitHolder(t.Context(), small))
	must(t, cluster.Client.Create(t.Context(), large))
	must(t, cluster.AwaitRunning(t.Context(), large), cluster.AwaitHolder(t.Context(), large))
	table := run(t, programs.Command("kubectl-islands"), "pods", "--kubeconfig", cluster.Kubeconfig)
	rows := strings.Join(strings.Fields(table), " ")
	if got := node.Visible(large.UID, "main"); got != "4,5,6,7" || !strings.Contains(rows, "large node 4 4-7 linked") {
		t.Errorf("the pod got GPUs %s, and is listed in: %s", got, rows)
	}
}

func TestMakeDist(t *testing.T) {
	root, dir := away(t)
	run(t, "make", "-C", root, "dist", "VERSION=1.2.3", "DIST="+dir, "PLATFORMS=linux/"+runtime.GOARCH)
	run(t, "sha256sum", "--check", "SHA256SUMS")
	programs := lab.ProgramsAt(root, filepath.Join(dir, "linux-"+runtime.GOARCH))
	programs.Package = filepath.Join(dir, "gpu-islands-1.2.3.tgz")

	var manifest struct {
		Spec struct {
			Platforms []struct{ URI, SHA256, Bin string }
		}
	}
	text, err := os.ReadFile("islands.yaml")
	must(t, err, yaml.Unmarshal(text, &manifest))
	entry := manifest.Spec.Platforms[0]
	archive, err := os.ReadFile(filepath.Base(entry.URI))
	if must(t, err, os.Remove(programs.Command(entry.Bin))); fmt.Sprintf("%x", sha256.Sum256(archive)) != entry.SHA256 {
		t.Errorf("the krew manifest has another checksum than %s", entry.URI)
	}
	run(t, "tar", "-xzf", filepath.Base(entry.URI), "-C", programs.Commands)
	static := map[string]bool{"scheduler-extender": true, "kubectl-islands": true, "device-plugin": false}
	for command, wantStatic := range static {
		file, err := elf.Open(programs.Command(command))
		if must(t, err); (file.Section(".interp") == nil) != wantStatic {
			t.Errorf("%s should be static: %v", command, wantStatic)
		}
		must(t, file.Close())
	}
	mainJob(t, programs, dir, "v1.2.3")
}

func TestGoInstallFromGit(t *testing.T) {
	root, dir := away(t)
	for _, folder := range []string{"cmd", "internal", "pkg"} {
		must(t, os.CopyFS(filepath.Join("repo", folder), os.DirFS(filepath.Join(root, folder))))
	}
	run(t, "cp", filepath.Join(root, "go.mod"), filepath.Join(root, "go.sum"), "repo")
	gitconfig := "[user]\nname = test\nemail = test@lab.invalid\n" +
		fmt.Sprintf("[url \"file://%s/repo\"]\ninsteadOf = https://%s\n", dir, module)
	must(t, os.WriteFile("gitconfig", []byte(gitconfig), 0o600))
	// The dependencies come from the usual cache, and this version of the module stays out of it.
	for name, value := range map[string]string{
		"GOPROXY":            "file://" + run(t, "go", "env", "GOMODCACHE") + "/cache/download",
		"GOFLAGS":            run(t, "go", "env", "GOFLAGS") + " -modcacherw",
		"GIT_CONFIG_GLOBAL":  filepath.Join(dir, "gitconfig"),
		"GIT_ALLOW_PROTOCOL": "file",
		"GONOPROXY":          module,
		"GOSUMDB":            "off",
		"GOMODCACHE":         filepath.Join(dir, "modules"),
		"GOBIN":              filepath.Join(dir, "bin"),
	} {
		t.Setenv(name, value)
	}
	for _, command := range []string{"init", "add .", "commit --message release", "tag v0.9.8"} {
		run(t, "git", append([]string{"-C", "repo"}, strings.Fields(command)...)...)
	}
	run(t, "go", "install", module+"/cmd/...@v0.9.8")
	mainJob(t, lab.ProgramsAt(root, filepath.Join(dir, "bin")), dir, "v0.9.8")
}
