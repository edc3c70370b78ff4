ARG PARENT
FROM ${PARENT}
RUN install-packages nats-server \
    && install -d -m 700 -o keelson -g keelson /data
USER 10001:10001
