# An image with the otelgpu command and its library, for otelgpu agent as a sidecar.
# It holds the programs of the release archive. It has not been built by any test.
#
#   make dist && docker build --tag otelgpu .
#
# If dist/ has several releases, choose one with --build-arg VERSION=1.2.3.

FROM debian:12-slim AS release
ARG TARGETARCH
ARG VERSION=*
COPY dist/otelgpu_${VERSION}_linux_${TARGETARCH}.tar.gz /dist/
RUN mkdir /release && tar -xzf /dist/*.tar.gz -C /release --strip-components 1

FROM debian:12-slim
# The certificates are for backends that use TLS.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
COPY --from=release /release/bin/otelgpu /release/bin/libotelgpu.so /usr/local/bin/
COPY --from=release /release/LICENSE /usr/share/doc/otelgpu/
COPY --from=release /release/licenses /usr/share/doc/otelgpu/licenses
USER 65532:65532
ENTRYPOINT ["otelgpu"]
