#!/usr/bin/env bash
# Builds one command for release: hack/build.sh COMMAND OS/ARCH DIRECTORY
# VERSION defaults to the chart's appVersion. Only the plugin is linked with the C library.
set -euo pipefail
command=$1 platform=$2 out=$(mkdir -p "$3" && cd "$3" && pwd)
cd "$(dirname "$0")/.."

version=${VERSION:-$(awk '$1 == "appVersion:" { print $2 }' charts/gpu-islands/Chart.yaml)}
export GOOS=${platform%/*} GOARCH=${platform#*/} CGO_ENABLED=0
if [[ $command == device-plugin ]]; then
  export CGO_ENABLED=1 CGO_CFLAGS=${CGO_CFLAGS:--O2 -g -Wno-deprecated-declarations}
  if [[ $platform != "$(go env GOHOSTOS)/$(go env GOHOSTARCH)" ]]; then
    case $GOARCH in
      arm64) export CC=aarch64-linux-gnu-gcc ;;
      *) export CC=x86_64-linux-gnu-gcc ;;
    esac
    if ! type -P "$CC" >/dev/null; then
      echo "build: the plugin for $platform needs $CC, which Debian has in crossbuild-essential-$GOARCH" >&2
      exit 3
    fi
  fi
fi
go build -trimpath -tags=netgo,osusergo -ldflags "-s -w -X github.com/gpu-islands/gpu-islands/internal/version.release=v${version#v}" -o "$out/" "./cmd/$command"
