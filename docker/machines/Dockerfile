# For `./dev e2e machines`: QEMU, a Debian disk as a cloud hands it over, and a depot's stock for such a machine.
ARG BASE
ARG SUPPORT
ARG NODE

FROM ${BASE} AS guest
LABEL keelson.io/build-stage=machines
# A small initrd, since an emulated processor is slow to unpack it.
RUN mkdir -p /etc/initramfs-tools/conf.d /usr/share/initramfs-tools/modules.d \
    && echo MODULES=list >/etc/initramfs-tools/conf.d/small \
    && printf '%s\n' virtio_pci virtio_blk ext4 crc32c >/usr/share/initramfs-tools/modules.d/virtio \
    && install-packages linux-image-cloud-amd64 initramfs-tools zstd systemd-sysv udev dbus libpam-systemd systemd-resolved \
        cloud-init cloud-guest-utils netplan.io e2fsprogs openssh-server sudo apparmor libseccomp2 ufw

FROM guest AS packages
COPY fetch-packages.sh /input/
RUN /input/fetch-packages.sh /output openssl xfsprogs open-iscsi nfs-common

FROM ${NODE} AS stock
LABEL keelson.io/build-stage=machines
RUN install-packages skopeo umoci busybox-static
COPY unpack-from-testing.sh pack-stock.sh etcd start-coredns /input/
RUN /input/pack-stock.sh /input /output

FROM ${SUPPORT} AS programs
RUN install-packages qemu-system-x86 qemu-utils e2fsprogs nmap

FROM programs AS disk
LABEL keelson.io/build-stage=machines
COPY --from=guest / /guest/
COPY make-disk.sh /input/
RUN /input/make-disk.sh /guest /output

FROM programs
COPY --from=packages /output/ /srv/apt/machine/
RUN cd /srv/apt/machine && apt-ftparchive packages . >Packages
COPY --from=stock /output/ /srv/
COPY --from=disk /output/ /srv/machine/
