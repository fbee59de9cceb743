# From the top of the checkout: docker build --file deploy/docker/Dockerfile --tag warmcell .
# The container needs the settings in compose.yaml.

FROM debian:12-slim AS build
COPY . /src
RUN /src/run package

FROM debian:12-slim
# A fixed number, so that a volume still belongs to this user in the next image.
RUN groupadd --gid 65520 warmcell && \
    useradd --no-log-init --uid 65520 --gid warmcell --home-dir /var/lib/warmcell warmcell
RUN --mount=type=bind,from=build,source=/src/build/dist,target=/dist \
    apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends /dist/*.deb && \
    rm -rf /var/lib/apt/lists/*

USER 65520:65520
VOLUME /var/lib/warmcell
EXPOSE 8420
HEALTHCHECK --start-period=5m CMD ["python3", "-Ic", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1:8420'); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["warmcell"]
CMD ["serve", "--listen", "0.0.0.0:8420"]
