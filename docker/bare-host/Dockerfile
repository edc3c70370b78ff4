# A machine as a user hands it over, for tests: systemd with its bus, sshd and sudo. PARENT is a minimal Debian.
ARG PARENT
FROM ${PARENT}
COPY install-packages.sh make-bootable.sh /tmp/
COPY dpkg.cfg /etc/dpkg/dpkg.cfg.d/keelson
RUN /tmp/install-packages.sh systemd systemd-sysv dbus openssh-server sudo \
    && /tmp/make-bootable.sh \
    && rm /tmp/install-packages.sh
COPY boot-node.sh /usr/local/sbin/boot-node
ENV container=docker
# containerd cannot put its overlay mounts on the container's own overlay.
VOLUME ["/var/lib/containerd", "/var/lib/kubelet"]
STOPSIGNAL SIGRTMIN+3
ENTRYPOINT ["/usr/local/sbin/boot-node"]
