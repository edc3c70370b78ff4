//! Runs a module's boot script on a host that is locked as cloud images are, and logs in as the workers do.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use keelson_local_stack::{Tofu, docker};
use keelson_manifest::ProviderType;
use keelson_model::{
    job::Login,
    names::ManifestKey,
    work::{self, Subject, Work},
};
use keelson_ssh::{Host, Procedure, Step};
use keelson_testbed::Node;
use keelson_worker::Task;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::checks::same;

/// The files of a root that need no provider.
const FILES: [&str; 4] = ["contract.tf", "derived.tf", "boot.tf", "open_ssh.sh"];

/// Root is shut out in three ways, and a socket unit has port 22, as on Ubuntu 24.04.
const LOCK: &str = r#"sed -i 's/^/command="echo Log in as ubuntu; exit 142" /' /root/.ssh/authorized_keys
    echo 'PermitRootLogin no' >/etc/ssh/sshd_config.d/50-cloud-init.conf
    chage --lastday 0 root
    systemctl disable --now ssh.service
    systemctl enable --now ssh.socket"#;
const ORACLES_RULES: &str = "mkdir -p /etc/iptables
    for chain in INPUT FORWARD; do iptables -A $chain -j REJECT --reject-with icmp-host-prohibited; done
    iptables-save >/etc/iptables/rules.v4";
const TELL_USER: Step = Step::query("tell the user", r#"query() { fact user "$(id -un)"; }"#);

pub async fn check(tofu: &Tofu, root: &Path, provider_type: ProviderType) -> Result<()> {
    let key = keelson_pki::ssh_key()?;
    let (script, port) = evaluate(tofu, root, &key.public).await?;
    let node = Node::start(&key.public, None).await?;
    node.exec(LOCK).await?;
    if provider_type == ProviderType::Oci {
        node.exec(ORACLES_RULES).await?;
    }
    let login = Login {
        node: "node-01".into(),
        address: node.address().to_string(),
        port,
        username: "root".into(),
        private_key: key.private,
        host_key: None,
        jump: None,
    };
    ensure!(log_in(&login).await.is_err(), "root logs in before the boot script has run");

    let run = "cat >/run/boot; chmod +x /run/boot; /run/boot </dev/null";
    docker::command(["exec", "--interactive", node.container(), "sh", "-ec", run]).input(script).text().await?;
    log_in(&login).await?;
    same(
        "the rules that would come back",
        node.exec("grep -sc REJECT /etc/iptables/rules.v4 | grep -v '^0' || true").await?,
        "",
    )?;
    node.reboot().await?;
    log_in(&login).await
}

async fn evaluate(tofu: &Tofu, root: &Path, public_key: &str) -> Result<(String, u16)> {
    let folder = tempfile::tempdir()?;
    FILES.iter().try_for_each(|name| fs::copy(root.join(name), folder.path().join(name)).map(drop))?;
    let mut variables: Value = serde_json::from_slice(&fs::read(root.join("terraform.tfvars.json"))?)?;
    let pools = variables["pools"].as_object_mut().context("the root has no pools")?;
    pools.values_mut().for_each(|pool| pool["public_key"] = public_key.into());
    fs::write(folder.path().join("terraform.tfvars.json"), variables.to_string())?;
    let output = "output \"boot\" { value = [values(local.boot_script)[0], local.ssh_port] }";
    fs::write(folder.path().join("output.tf"), output)?;
    tofu.command(folder.path(), &["apply", "-auto-approve"]).text().await?;
    Ok(serde_json::from_slice(&tofu.command(folder.path(), &["output", "-json", "boot"]).bytes().await?)?)
}

async fn log_in(login: &Login) -> Result<()> {
    let cluster = ManifestKey { namespace: "claudie".into(), name: "boot".into() }.cluster("boot");
    let (task, _reports) = Task::new(
        cluster,
        "boot".into(),
        1,
        Work { step: work::Step::Prepare, subjects: [Subject::Cluster].into() },
        CancellationToken::new(),
    );
    let facts = Host::connect(login).await?.run(&task, &Subject::Cluster, &Procedure::unfenced([TELL_USER])).await?;
    same("the user", facts.get("user")?, "root")
}
