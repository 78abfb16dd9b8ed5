# For podman and Docker. scripts/image builds an image with neither.
# Alpine's Rust targets musl and links statically. In a disconnected site, set BUILDER to its mirror.
ARG BUILDER=rust:1.100-alpine
FROM ${BUILDER} AS build
RUN apk add --no-cache musl-dev
WORKDIR /src
COPY . .
# For --version, since the build context has no .git.
ARG METAL_CSR_APPROVER_COMMIT
RUN cargo build --locked --release

FROM scratch
COPY --from=build /src/target/release/metal-csr-approver /src/LICENSE /
USER 65532:65532
ENTRYPOINT ["/metal-csr-approver"]
CMD ["run"]
