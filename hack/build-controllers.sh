#!/usr/bin/env bash
# Builds the controllers that test/workloads runs into .tools/bin. The modules in hack/controllers pin their versions.
# There are two, since Kueue needs a newer controller-runtime. Keep the rest alike, so that it is compiled once.
set -euo pipefail
cd "$(dirname "$0")/.."
export CGO_ENABLED=0 GOFLAGS='-trimpath -buildvcs=false'
mkdir -p .tools
exec 9>.tools/controllers.lock # two builds at once would each compile everything
flock 9

# Without the optimiser they compile much sooner, and run fast enough.
build() { go build -C "hack/controllers/$1" -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o "$PWD/.tools/bin/$2" "$3"; }

build kueue kueue sigs.k8s.io/kueue/cmd/kueue
build sets jobset sigs.k8s.io/jobset
build sets lws sigs.k8s.io/lws/cmd
