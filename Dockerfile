FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY internal/nosubstrait internal/nosubstrait
RUN go mod download
COPY . .
ARG VERSION=devel
RUN go build -trimpath -ldflags "-s -w -X main.release=${VERSION}" -o /out/millrace ./cmd/millrace && mkdir -m 0700 /out/data

# DuckDB needs the C and C++ libraries, and this image has nothing else.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/millrace /usr/local/bin/millrace
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV MILLRACE_DATA_DIR=/data
VOLUME /data
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s CMD ["/usr/local/bin/millrace", "status", "--check"]
ENTRYPOINT ["/usr/local/bin/millrace"]
CMD ["run"]
