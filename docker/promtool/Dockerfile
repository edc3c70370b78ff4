# For testing manifests/monitoring. conda-forge's Prometheus comes without promtool.
ARG PARENT
FROM ${PARENT}
RUN install-packages promtool
USER keelson
