ARG PARENT
FROM ${PARENT}
ARG OLDEST_NATS
COPY unpack-from-testing.sh install-nats.sh /input/
RUN /input/install-nats.sh \
    && install -d -m 700 -o keelson -g keelson /data
USER 10001:10001
