# The servers that Keelson depends on: NATS, MongoDB, the bucket's, etcd and kube-apiserver.
ARG PARENT
FROM ${PARENT}
ARG OLDEST_NATS
COPY unpack-from-testing.sh install-nats.sh /input/
# A new volume takes the owner of the folder that it covers.
RUN install-packages etcd-server e2fsprogs rclone socat \
    && /input/install-nats.sh \
    && install -d -m 700 -o keelson -g keelson /data
COPY root/ /
ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/opt/mongodb/bin
USER keelson
