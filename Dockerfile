# Two images, for amd64 or arm64:
#
#   docker buildx build --target device-plugin .
#   docker buildx build --target scheduler-extender .
#
# The plugin loads the driver's library, so its base needs a glibc at least as new as that of GO_IMAGE, which has to be Debian's.
ARG GO_IMAGE=docker.io/library/golang:1.26-bookworm
ARG PLUGIN_BASE=gcr.io/distroless/base-nossl-debian13
ARG EXTENDER_BASE=gcr.io/distroless/static-debian13:nonroot

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS source
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .

FROM source AS plugin-build
ARG TARGETARCH
ARG VERSION
RUN if [ "$TARGETARCH" != "$(go env GOHOSTARCH)" ]; then \
      apt-get update && apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi && \
    hack/build.sh device-plugin "linux/$TARGETARCH" /out

FROM source AS extender-build
ARG TARGETARCH
ARG VERSION
RUN hack/build.sh scheduler-extender "linux/$TARGETARCH" /out

FROM $PLUGIN_BASE AS device-plugin
COPY --from=plugin-build /out/device-plugin /usr/bin/
COPY LICENSE /licenses/
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENTRYPOINT ["/usr/bin/device-plugin"]

FROM $EXTENDER_BASE AS scheduler-extender
COPY --from=extender-build /out/scheduler-extender /usr/bin/
COPY LICENSE /licenses/
USER 65532:65532
ENTRYPOINT ["/usr/bin/scheduler-extender"]
