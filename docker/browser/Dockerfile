# For the scenario `console`.
ARG PARENT
FROM ${PARENT}
RUN install-packages chromium chromium-driver fonts-dejavu-core
USER keelson
