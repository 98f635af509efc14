# An exec node's init containers need bash. Taking it from the node image saves pulling another.
ARG NODE_IMAGE
FROM ${NODE_IMAGE} AS shell
RUN set -e; mkdir -p /picked/usr/bin; \
    for name in bash cat hostname mkdir; do \
      program=$(command -v "$name"); \
      cp -L "$program" /picked/usr/bin/; \
      cp -L --parents $(ldd "$program" | grep -o '/[^ ]*') /picked/; \
    done; \
    ln -s /standin /picked/usr/bin/ytserver-node

FROM scratch
COPY --from=shell /picked /
COPY standin /
ENV PATH=/usr/bin
ENTRYPOINT ["/standin"]
