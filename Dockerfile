# "make image" compiles the programs, and gives the folder that holds them as the context.
FROM scratch
ARG VERSION=dev
LABEL org.opencontainers.image.title="Flotilla" \
      org.opencontainers.image.source="https://github.com/flotilla-fleet/flotilla" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="${VERSION}"
COPY flotilla-hub flotilla-agent flotilla-yt-sidecar LICENSE /
USER 65532:65532
CMD ["/flotilla-hub"]
