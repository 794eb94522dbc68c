#!/usr/bin/env bash
# Makes each named program available in .tools/bin. The first of these that has it wins:
#
#   1. a folder in GPU_ISLANDS_TOOLS or KUBEBUILDER_ASSETS, at any version
#   2. PATH, at the pinned version
#   3. conda-forge, if micromamba is installed
#   4. the project's own release, checked against its published SHA-256
#
# The container runtime and promtool come from PATH, or else from the system's apt sources. Nothing is installed.
set -euo pipefail

kubernetes=1.34.3
old_kubelet=1.31.4
etcd=3.4.16
helm=4.2.0
golangci_lint=2.12.2
actionlint=1.7.12

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
mkdir -p "$tools/bin"

say() { echo "fetch-tools: $*" >&2; }

# describe NAME sets program (its real name), version, conda (the package), deb (the package) and ask (the arguments that print the version).
describe() {
  program=$1 version='' conda='' deb='' ask=--version
  case $1 in
    kube-apiserver | kube-scheduler | kube-controller-manager) version=$kubernetes conda=kubernetes-server ;;
    kubelet) version=$kubernetes conda=kubernetes-node ;;
    old-kubelet) program=kubelet version=$old_kubelet conda=kubernetes-node ;;
    kubectl) version=$kubernetes conda=kubernetes-client ask='version --client' ;;
    etcd) version=$etcd conda=etcd ;;
    helm) version=$helm conda=kubernetes-helm ask=version ;;
    golangci-lint) version=$golangci_lint conda=golangci-lint ask=version ;;
    actionlint) version=$actionlint conda=actionlint ;;
    promtool) deb=prometheus ;;
    containerd | containerd-shim-runc-v2 | ctr) deb=containerd ;;
    runc) deb=runc ;;
    busybox) deb=busybox-static ;;
    bridge | host-local | loopback) deb=containernetworking-plugins ;;
    *) say "no recipe for '$1'" && exit 2 ;;
  esac
}

# Each source sets found, or fails.

given() {
  for dir in "${GPU_ISLANDS_TOOLS:-}" "${KUBEBUILDER_ASSETS:-}"; do
    if [[ -n $dir && -x $dir/$1 ]]; then found=$(realpath "$dir/$1") && return; fi
  done
  return 1
}

fetched() {
  for found in "$tools/$conda-$version/bin/$1" "$tools/$1-$version/$1" "$tools/deb-$deb"/{,usr/}{bin,sbin,lib/cni}/"$1"; do
    if [[ -x $found ]] && has_cdi; then return; fi
  done
  return 1
}

# containerd knows CDI from 1.7. Its three programs have to be of one version.
has_cdi() {
  [[ $deb != containerd ]] || [[ ! $("${found%/*}/containerd" --version) =~ \ v?1\.6\. ]]
}

on_path() {
  local search=$PATH
  # iproute2 has another program named bridge.
  if [[ $deb == containernetworking-plugins ]]; then search=/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni; fi
  found=$(PATH=$search type -P "$1") && found=$(realpath -s "$found") && [[ $found != "$tools"/* ]] || return 1
  case $1 in
    busybox) ! ldd "$found" &>/dev/null ;; # it has to run in an otherwise empty image
    containerd | containerd-shim-runc-v2 | ctr) has_cdi ;;
    *) # shellcheck disable=SC2086
      [[ -z $version || " $("$found" $ask 2>/dev/null) " =~ [\ v]${version//./\\.}[^0-9] ]] ;;
  esac
}

from_conda() {
  [[ -n $conda ]] && type -P micromamba >/dev/null || return 1
  say "fetching $conda $version from conda-forge"
  MAMBA_ROOT_PREFIX=$tools/mamba micromamba create --quiet --yes --no-rc --override-channels --channel conda-forge \
    --prefix "$tools/$conda-$version" "$conda=$version" >&2 && fetched "$1"
}

from_release() {
  [[ -n $version ]] || return 1
  local platform url sums file work strip=1
  platform=$(go env GOHOSTOS)-$(go env GOHOSTARCH)
  case $1 in
    etcd)
      url=https://github.com/etcd-io/etcd/releases/download/v$version/etcd-v$version-$platform.tar.gz
      sums=${url%/*}/SHA256SUMS ;;
    actionlint)
      url=https://github.com/rhysd/actionlint/releases/download/v$version/actionlint_${version}_${platform/-/_}.tar.gz
      sums=${url%/*}/actionlint_${version}_checksums.txt strip=0 ;;
    helm)
      url=https://get.helm.sh/helm-v$version-$platform.tar.gz
      sums=$url.sha256sum ;;
    golangci-lint)
      url=https://github.com/golangci/golangci-lint/releases/download/v$version/golangci-lint-$version-$platform.tar.gz
      sums=${url%/*}/golangci-lint-$version-checksums.txt ;;
    *)
      url=https://dl.k8s.io/release/v$version/bin/${platform/-//}/$1
      sums=$url.sha256 ;;
  esac
  say "fetching $url"
  work=$tools/download file=${url##*/}
  rm -rf "$work" && mkdir "$work" &&
    curl --fail --silent --show-error --location --output "$work/$file" "$url" &&
    curl --fail --silent --show-error --location --output "$work/sums" "$sums" || return 1
  if [[ $(awk -v file="$file" 'NF == 1 || $2 == file { print $1 }' "$work/sums") != "$(sha256sum <"$work/$file" | cut -d' ' -f1)" ]]; then
    say "$file does not match the checksum in $sums" && exit 1
  fi
  if [[ $file == *.tar.gz ]]; then tar -xzf "$work/$file" -C "$work" --strip-components "$strip" || return 1; fi
  mkdir -p "$tools/$1-$version" && chmod +x "$work/$1" && mv "$work/$1" "$tools/$1-$version/" && rm -rf "$work" && fetched "$1"
}

from_apt() {
  [[ -n $deb ]] && type -P apt-get >/dev/null || return 1
  say "fetching $deb with apt-get"
  local apt=(apt-get -qq -o "Dir::State::Lists=$tools/apt" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o APT::Sandbox::User="$(id -un)")
  # Debian 12 has containerd 1.6. That of Debian 13 runs there too.
  if [[ $deb == containerd ]] && grep -qsx VERSION_CODENAME=bookworm /etc/os-release; then
    local mirror
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' 'Component: main' | head -n 1)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$tools/trixie.list"
    apt+=(-o "Dir::Etc::SourceList=$tools/trixie.list" -o Dir::Etc::SourceParts=- -o APT::Get::List-Cleanup=0)
  fi
  mkdir -p "$tools/apt/partial" && "${apt[@]}" update >&2 || return 1
  # Newer distributions give some programs a package of their own.
  for package in "$deb" "$1"; do
    (cd "$tools" && "${apt[@]}" download "$package" >&2 && dpkg-deb --extract "$package"_*.deb "deb-$deb" && rm "$package"_*.deb) && fetched "$1" && return
  done
  return 1
}

# Test packages call this at the same time.
exec 9>"$tools/lock"
flock 9

for name in "$@"; do
  describe "$name"
  if ! { given "$name" || fetched "$program" || on_path "$program" || from_conda "$program" || from_release "$program" || from_apt "$program"; }; then
    say "could not get $name${version:+ $version}; put it in a folder, and name that folder in GPU_ISLANDS_TOOLS"
    exit 1
  fi
  [[ $(readlink "$tools/bin/$name") == "$found" ]] || ln -sfn "$found" "$tools/bin/$name"
done
