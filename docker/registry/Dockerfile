# A registry with no authentication, for testing `./dev dist --registry`.
ARG PARENT
FROM ${PARENT}
RUN install-packages docker-registry \
    && install -d -m 700 -o keelson -g keelson /data
COPY config.yml /etc/docker/registry/config.yml
USER keelson
CMD ["docker-registry", "serve", "/etc/docker/registry/config.yml"]
