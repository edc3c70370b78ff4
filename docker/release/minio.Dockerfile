ARG PARENT
FROM ${PARENT}
# MinIO creates its certificate folders at start, which a read-only root would refuse.
RUN install -d -m 700 -o keelson -g keelson /data \
    && install -d /home/keelson/.minio/certs/CAs
COPY root/ /
ENV MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off MINIO_BROWSER=off
USER 10001:10001
