# A service. PARENT holds its tools, so a new release changes only the last layer.
ARG PARENT
FROM ${PARENT}
ENV AWS_EC2_METADATA_DISABLED=true
# A number, since the kubelet cannot check `runAsNonRoot` against a name.
USER 10001:10001
WORKDIR /
COPY keelson /usr/local/bin/keelson
