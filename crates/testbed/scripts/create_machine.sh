# shellcheck shell=bash
# Makes a machine's disks and cloud-init's seed, and hands it this container's address.
# Takes NAME, USER_DATA, VENDOR_DATA, GATEWAY, NAME_SERVER and DISK.
cd /data || exit
address=$(ip -oneline -4 address show dev eth0 | awk '{ print $4 }')
ip address flush dev eth0
ip link add bridge0 type bridge
ip tuntap add tap0 mode tap
for device in eth0 tap0; do
    ip link set "$device" master bridge0 up
done
ip link set bridge0 up

IFS=./ read -r _ b c d _ <<<"$address"
printf '52:54:00:%02x:%02x:%02x' "$b" "$c" "$d" >mac
mkdir seed
printf 'instance-id: %s\nlocal-hostname: %s\n' "$NAME" "$NAME" >seed/meta-data
printf '%s' "$USER_DATA" >seed/user-data
printf '#cloud-config\n%s\n' "$VENDOR_DATA" >seed/vendor-data
cat >seed/network-config <<END
version: 2
ethernets:
  eth0:
    match: {macaddress: "$(<mac)"}
    addresses: [$address]
    accept-ra: false
    routes: [{to: 0.0.0.0/0, via: $GATEWAY}]
    nameservers: {addresses: [$NAME_SERVER]}
END

qemu-img create -q -f qcow2 -F qcow2 -b "$DISK" root.qcow2 20G
qemu-img create -q -f qcow2 data.qcow2 10G
