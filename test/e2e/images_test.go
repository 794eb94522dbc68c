package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"os"
	"regexp"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

const (
	pluginImage    = "lab.invalid/device-plugin"
	extenderImage  = "lab.invalid/scheduler-extender"
	schedulerImage = "lab.invalid/kube-scheduler"
)

// schedulerTag returns the tag that the chart picks for this cluster. It may be a later patch than the lab's program.
func schedulerTag(ctx context.Context) (string, error) {
	server, err := cluster.Clientset.Discovery().ServerVersion()
	if err != nil {
		return "", err
	}
	manifests, err := lab.Output(ctx, cluster.Tool("helm"), "template", "gpu-islands", cluster.Chart(),
		"--namespace", lab.Namespace, "--kube-version="+server.GitVersion)
	if err != nil {
		return "", err
	}
	match := regexp.MustCompile(`/kube-scheduler:(v[0-9.]+)`).FindStringSubmatch(manifests)
	if match == nil {
		return "", errors.New("the chart names no image of kube-scheduler")
	}
	return match[1], nil
}

// writeImages builds an image of each program, with no registry or daemon.
func writeImages(ctx context.Context, archive string) error {
	programs := cluster.Programs
	version, err := schedulerTag(ctx)
	if err != nil {
		return err
	}
	const idle = "trap exit TERM; env; while :; do sleep 3600 & wait; done"
	images := map[name.Tag]v1.Image{}
	for _, spec := range []struct {
		tag, program string
		// names are the program's names in /bin. The first starts the entry point.
		names, args []string
	}{
		{pluginImage + ":1.0.0", programs.Command("device-plugin"), []string{"device-plugin"}, nil},
		{extenderImage + ":1.0.0", programs.Command("scheduler-extender"), []string{"scheduler-extender"}, nil},
		{schedulerImage + ":" + version, programs.Tool("kube-scheduler"), []string{"kube-scheduler"}, nil},
		// This one is also each pod's sandbox.
		{lab.Image, programs.Tool("busybox"), []string{"sh", "env", "sleep"}, []string{"-c", idle}},
	} {
		tag, tagErr := name.NewTag(spec.tag)
		files, filesErr := programFiles(ctx, spec.program, spec.names)
		base, baseErr := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
			OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
			Config: v1.Config{Env: []string{"PATH=/bin"}, Entrypoint: append([]string{spec.names[0]}, spec.args...)},
		})
		err := errors.Join(tagErr, filesErr, baseErr)
		if err == nil {
			images[tag], err = mutate.AppendLayers(base, static.NewLayer(files, types.DockerUncompressedLayer))
		}
		if err != nil {
			return err
		}
	}
	return tarball.MultiWriteToFile(archive, images)
}

// programFiles returns a tar archive of a program and the shared libraries that it needs.
func programFiles(ctx context.Context, program string, names []string) ([]byte, error) {
	sources := map[string]string{"/bin/" + names[0]: program}
	libraries, _ := lab.Output(ctx, "ldd", program) // it fails for a static program
	// It also leaves out the loader of a position-independent program that needs no library.
	if file, err := elf.Open(program); err == nil {
		defer file.Close()
		if section := file.Section(".interp"); section != nil {
			loader, _ := section.Data()
			libraries += "\n" + strings.TrimRight(string(loader), "\x00")
		}
	}
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(libraries, -1) {
		sources[library] = library
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	var err error
	for path, source := range sources {
		data, readErr := os.ReadFile(source)
		headerErr := writer.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(data))})
		_, writeErr := writer.Write(data)
		err = errors.Join(err, readErr, headerErr, writeErr)
	}
	for _, alias := range names[1:] {
		link := &tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + alias, Linkname: names[0]}
		err = errors.Join(err, writer.WriteHeader(link))
	}
	err = errors.Join(err, writer.Close())
	return archive.Bytes(), err
}
