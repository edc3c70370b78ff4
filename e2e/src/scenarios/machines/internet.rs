//! With `KEELSON_E2E_INTERNET` set, the machines are Ubuntu's, and download from the publishers. This has never run.

use std::{fs, io::Write, net::Ipv4Addr, time::Duration};

use anyhow::{Context, Result};
use keelson_local_stack::{Process, images::BUSYBOX_IMAGE};
use keelson_testbed::{Depot, System, gateway_of};
use serde_json::json;

use crate::{depot, installation::Installation};

const DOWNLOAD: &str = "image=ubuntu-24.04-server-cloudimg-amd64.img
    for file in $image SHA256SUMS; do
        curl --fail --location --silent --show-error --remote-name https://cloud-images.ubuntu.com/releases/noble/release/$file
    done
    sha256sum --check --ignore-missing SHA256SUMS && mv $image ubuntu.qcow2";

pub fn is_wanted() -> bool {
    std::env::var_os("KEELSON_E2E_INTERNET").is_some()
}

pub fn open(keelson: &Installation) -> Result<()> {
    let mut settings = fs::File::options().create(true).append(true).open(keelson.folder.path().join(".env"))?;
    Ok(writeln!(settings, "KEELSON_NODES_OFFLINE=false")?)
}

pub async fn ubuntu(keelson: &Installation) -> Result<System> {
    let folder = keelson.folder.path();
    Process::new("sh").args(["-ec", DOWNLOAD]).current_dir(folder).deadline(Duration::from_mins(30)).text().await?;
    let settings = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"].map(fs::read_to_string);
    let lines = settings.iter().flatten().flat_map(|text| text.lines());
    let mut servers = lines.filter_map(|line| line.strip_prefix("nameserver")?.trim().parse::<Ipv4Addr>().ok());
    let name_server = servers.find(|server| !server.is_loopback()).context("this host has no IPv4 name server")?;
    let gateway = gateway_of(&keelson.stack.nodes_network()).await?;
    Ok(System::CloudImage { disk: folder.join("ubuntu.qcow2"), gateway, name_server: name_server.into() })
}

/// The test pods' image has no publisher, so it alone comes from the depot.
pub async fn offer_test_image(keelson: &Installation, depot: &Depot) -> Result<()> {
    depot.offer_image("busybox", BUSYBOX_IMAGE).await?;
    let mirrors = json!({"keelson.local": format!("http://{}/keelson.local", depot.registry())});
    depot::redirect(keelson, depot, &mirrors, &json!({})).await?;
    open(keelson)?;
    keelson.up(None).await.map(drop)
}
