# What every image shares. PARENT is a minimal Debian: debootstrap's or the stock one.
ARG PARENT
FROM ${PARENT}
COPY install-packages.sh /usr/local/sbin/install-packages
COPY dpkg.cfg /etc/dpkg/dpkg.cfg.d/keelson
RUN install-packages ca-certificates \
    && useradd --uid 10001 --user-group --create-home keelson
