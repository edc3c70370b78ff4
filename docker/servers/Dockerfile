# The servers that Keelson depends on: NATS, MongoDB, MinIO, etcd and kube-apiserver.
ARG PARENT
FROM ${PARENT}
# A new volume takes the owner of the folder that it covers.
RUN install-packages nats-server etcd-server \
    && install -d -m 700 -o keelson -g keelson /data
COPY root/ /
ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/opt/mongodb/bin \
    MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off MINIO_BROWSER=off
USER keelson
