FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin doorbuster && strip -o /doorbuster target/release/doorbuster

# The C library and root certificates, and no shell. Debian 12, like the stage above, so that the C libraries agree.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /doorbuster /usr/local/bin/doorbuster
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/doorbuster/
# A number, since Kubernetes cannot tell that a name is not root.
USER 65532:65532
# The admin port listens on loopback until `http.admin_listen` says otherwise.
EXPOSE 8080 8081
ENTRYPOINT ["/usr/local/bin/doorbuster"]
CMD ["serve"]
