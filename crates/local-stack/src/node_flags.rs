//! What `docker run` needs for the node image.

/// Its value is a network's name. Whoever removes that network first removes the containers so labelled.
pub const NETWORK_LABEL: &str = "keelson.io/network";

/// Less than `--privileged`, which fails on a host that itself lacks a capability.
const PRIVILEGES: [&str; 14] = [
    "--cap-add=SYS_ADMIN",
    "--cap-add=NET_ADMIN",
    "--cap-add=SYS_PTRACE",
    "--cap-add=SYS_NICE",
    "--cap-add=SYSLOG",
    "--cap-add=DAC_READ_SEARCH",
    "--cap-add=IPC_LOCK",
    "--security-opt=seccomp=unconfined",
    "--security-opt=apparmor=unconfined",
    "--device=/dev/net/tun",
    "--device=/dev/kmsg",
    "--cgroupns=private",
    "--tmpfs=/run:exec",
    "--tmpfs=/tmp:exec",
];

/// The flags that go between `docker run` and the image. The image declares its own volumes.
pub fn node_run_flags(network: &str, authorized_key: &str) -> Vec<String> {
    let placement = [
        // systemd reports its boot on the console, which `docker logs` shows only with a terminal.
        "--tty".to_owned(),
        // On an internal network every look-up of an unknown name would otherwise hang for 20 s.
        "--dns=127.0.0.1".to_owned(),
        "--dns-option=timeout:1".to_owned(),
        format!("--network={network}"),
        format!("--label={NETWORK_LABEL}={network}"),
        format!("--env=SSH_AUTHORIZED_KEY={}", authorized_key.trim()),
    ];
    PRIVILEGES.into_iter().map(String::from).chain(placement).collect()
}
