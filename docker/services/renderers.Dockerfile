# What kuber needs to fetch and render add-ons.
ARG PARENT
FROM ${PARENT}
RUN command -v git || install-packages git
COPY root/ /
