ARG PARENT
FROM ${PARENT}
RUN install-packages e2fsprogs rclone socat \
    && install -d -m 700 -o keelson -g keelson /data
COPY root/ /
USER 10001:10001
