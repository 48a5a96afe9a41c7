# From the top of the checkout: docker build -f docker/Dockerfile -t rowtide .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
# With the system's OpenSSL, rebuilding the image brings Debian's security updates.
RUN OPENSSL_NO_VENDOR=1 cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /var/lib/rowtide
COPY --from=build /source/target/release/rowtide /usr/local/bin/
USER 10001:10001
# State that is not kept in Kafka goes here; mount a volume on it.
WORKDIR /var/lib/rowtide
ENTRYPOINT ["rowtide"]
CMD ["--help"]
