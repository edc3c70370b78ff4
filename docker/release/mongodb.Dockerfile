ARG PARENT
FROM ${PARENT}
RUN install -d -m 700 -o keelson -g keelson /data
COPY root/ /
ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/opt/mongodb/bin
USER 10001:10001
