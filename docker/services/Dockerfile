ARG PARENT
FROM ${PARENT}
COPY keelson /usr/local/bin/keelson
