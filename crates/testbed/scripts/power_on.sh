# shellcheck shell=bash
# Starts the machine that create_machine.sh made, and returns at once. Takes CPUS, MEMORY_MIB and IS_DEBIAN.
cd /data || exit

kernel_arguments=(
    root=/dev/vda ro console=ttyS0 loglevel=4 systemd.show_status=yes
    # What costs an emulated processor much, and a test nothing.
    mitigations=off highres=off tsc=reliable nowatchdog cryptomgr.notests init_on_alloc=0 audit=0 systemd.ssh_auto=no
    systemd.mask={apparmor,ldconfig,systemd-journal-catalog-update,e2scrub_reap,getty-static,getty@tty1,serial-getty@ttyS0}.service
    systemd.mask={apt-daily,apt-daily-upgrade,fstrim,e2scrub_all}.timer
    systemd.default_timeout_start_sec=600 systemd.default_device_timeout_sec=600
)
options=(-accel 'tcg,thread=multi,tb-size=1024' -cpu qemu64)
[[ ! -e /dev/kvm ]] || options=(-accel kvm -cpu host)
[[ $IS_DEBIAN != true ]] || options+=(-kernel /srv/machine/vmlinuz -initrd /srv/machine/initrd.img -append "${kernel_arguments[*]}")

# With cache=unsafe, what the guest has flushed outlives QEMU, and so a power cut, at no cost in flushes of the host.
qemu-system-x86_64 -nodefaults -display none -daemonize -pidfile /data/pid -machine q35 -smp "$CPUS" -m "$MEMORY_MIB" "${options[@]}" \
    -chardev file,id=console,path=/data/console.log,append=on -serial chardev:console \
    -drive id=root,if=none,file=/data/root.qcow2,cache=unsafe -device virtio-blk-pci,drive=root,bootindex=1 \
    -drive id=data,if=none,file=/data/data.qcow2,cache=unsafe -device virtio-blk-pci,drive=data,serial=data \
    -blockdev node-name=seed,driver=vvfat,dir=/data/seed,label=CIDATA,read-only=on -device virtio-blk-pci,drive=seed \
    -netdev tap,id=net,ifname=tap0,script=no,downscript=no -device "virtio-net-pci,netdev=net,mac=$(<mac),romfile=" \
    -device virtio-rng-pci
