name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]
  # A run by hand only checks, so that this can be tried before a tag.
  workflow_dispatch:

permissions: {}

jobs:
  check:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7
        with: {persist-credentials: false}
      # The newest patch. With go.mod as the source, it would be the oldest that builds the project.
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7
        with: {go-version: 1.26.x, check-latest: true, cache: false}
      - run: sudo env PATH="$PATH" GOFLAGS=-buildvcs=false .ci/run

  publish:
    needs: check
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # The signatures have no key. They name this workflow and the tag.
      id-token: write
    env:
      # The chart's default images are here.
      REGISTRY: ghcr.io/gpu-islands
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7
        with: {persist-credentials: false}
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7
        with: {go-version: 1.26.x, check-latest: true, cache: false}
      - uses: docker/setup-buildx-action@bb05f3f5519dd87d3ba754cc423b652a5edd6d2c # v4
      - uses: sigstore/cosign-installer@6f9f17788090df1f26f669e9d70d6ae9567deba6 # v4
      - uses: docker/login-action@dbcb813823bdd20940b903addbd779551569679f # v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}

      - name: Build the binaries, the archives and the chart
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends crossbuild-essential-arm64
          make dist VERSION="$GITHUB_REF_NAME"

      - name: Publish and sign the images
        run: |
          for image in device-plugin scheduler-extender; do
            docker buildx build --platform linux/amd64,linux/arm64 --target "$image" --build-arg "VERSION=$VERSION" \
              --tag "$REGISTRY/$image:$VERSION" --metadata-file "$RUNNER_TEMP/image.json" --push .
            cosign sign --yes "$REGISTRY/$image@$(jq -r '."containerimage.digest"' "$RUNNER_TEMP/image.json")"
          done

      # After the images, so that no published chart names one that is missing.
      - name: Publish and sign the chart
        run: |
          .tools/bin/helm push "dist/gpu-islands-$VERSION.tgz" "oci://$REGISTRY/charts" \
            --registry-config ~/.docker/config.json
          chart=$REGISTRY/charts/gpu-islands
          digest=$(docker buildx imagetools inspect --raw "$chart:$VERSION" | sha256sum | cut -d' ' -f1)
          cosign sign --yes "$chart@sha256:$digest"

      - name: Publish and sign the kubectl plugin
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sed -i '/ linux-/d' SHA256SUMS # those programs are published in the images
          cosign sign-blob --yes --bundle SHA256SUMS.sigstore.json SHA256SUMS
          [[ $VERSION == *-* ]] && early=true || early=false
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$early" \
            ./*.tar.gz ./*.tgz islands.yaml SHA256SUMS SHA256SUMS.sigstore.json
