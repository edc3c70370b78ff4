//! The certificates and kubeconfigs of the management cluster.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType,
    ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth},
    IsCa, KeyPair, KeyUsagePurpose,
};
use serde_json::json;

use crate::{SERVICES, files};

/// The user to whom `docker/operator-access.yaml` grants its rights.
const OPERATOR: &str = "keelson-operator";

/// Creates `folder`, whole or not at all, with a subfolder for each container and one for the
/// administrator. The authorities' keys are not kept.
pub fn generate(folder: &Path, draft: &Path) -> Result<()> {
    let cluster = Authority::new("keelson-management")?;
    // etcd has its own, or the operator's certificate would let it read everything there.
    let etcd = Authority::new("keelson-etcd")?;

    files::remove(draft)?;
    let holder = |name: &str| -> Result<_> {
        let folder = draft.join(name);
        files::create_folder(&folder)?;
        files::set_mode(&folder, files::EXECUTABLE)?;
        Ok(folder)
    };

    let files = holder("etcd")?;
    write(&files, "ca.crt", &etcd.certificate())?;
    // etcd also presents this certificate to itself.
    etcd.issue("etcd", None, &["etcd"], &[ServerAuth, ClientAuth])?.save(&files, "server")?;

    let files = holder("apiserver")?;
    write(&files, "ca.crt", &cluster.certificate())?;
    write(&files, "etcd-ca.crt", &etcd.certificate())?;
    let tokens = KeyPair::generate()?;
    write(&files, "service-account.key", &tokens.serialize_pem())?;
    write(&files, "service-account.pub", &tokens.public_key_pem())?;
    cluster
        .issue("apiserver", None, &["apiserver", "localhost", "127.0.0.1"], &[ServerAuth])?
        .save(&files, "server")?;
    etcd.issue("apiserver", None, &[], &[ClientAuth])?.save(&files, "etcd-client")?;

    let operator = cluster.issue(OPERATOR, None, &[], &[ClientAuth])?;
    let files = holder("operator")?;
    write(&files, "kubeconfig", &kubeconfig("apiserver:6443", &cluster.certificate(), &operator))?;

    let internal = Authority::new("keelson-services")?;
    for service in SERVICES {
        let files = holder(service)?;
        write(&files, "ca.crt", &internal.certificate())?;
        internal.issue(service, None, &[service], &[ServerAuth, ClientAuth])?.save(&files, "tls")?;
    }

    let files = holder("admin")?;
    write(&files, "ca.crt", &cluster.certificate())?;
    cluster.issue("keelson-admin", Some("system:masters"), &[], &[ClientAuth])?.save(&files, "client")?;

    fs::rename(draft, folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// The authority of the webhook, in base64.
pub fn ca_bundle(folder: &Path) -> Result<String> {
    Ok(BASE64_STANDARD.encode(files::read(&folder.join("operator/ca.crt"))?))
}

pub fn admin_kubeconfig(folder: &Path, api_port: u16) -> Result<String> {
    let read = |name| files::read(&folder.join("admin").join(name));
    let admin = Identity { certificate: read("client.crt")?, key: read("client.key")? };
    Ok(kubeconfig(&format!("127.0.0.1:{api_port}"), &read("ca.crt")?, &admin))
}

/// Readable by the containers' user. On the host, the mode of `.keelson` keeps others out.
fn write(folder: &Path, name: &str, content: &str) -> Result<()> {
    files::write(&folder.join(name), content, files::READABLE)
}

struct Authority(CertifiedIssuer<'static, KeyPair>);

struct Identity {
    certificate: String,
    key: String,
}

impl Authority {
    fn new(name: &str) -> Result<Self> {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)?))
    }

    fn certificate(&self) -> String {
        self.0.pem()
    }

    fn issue(
        &self,
        name: &str,
        group: Option<&str>,
        hosts: &[&str],
        purposes: &[ExtendedKeyUsagePurpose],
    ) -> Result<Identity> {
        let mut parameters = CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        parameters.distinguished_name.push(DnType::CommonName, name);
        if let Some(group) = group {
            parameters.distinguished_name.push(DnType::OrganizationName, group);
        }
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = purposes.to_vec();
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Identity { certificate: parameters.signed_by(&key, &self.0)?.pem(), key: key.serialize_pem() })
    }
}

impl Identity {
    fn save(&self, folder: &Path, stem: &str) -> Result<()> {
        write(folder, &format!("{stem}.crt"), &self.certificate)?;
        write(folder, &format!("{stem}.key"), &self.key)
    }
}

fn kubeconfig(address: &str, authority: &str, user: &Identity) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "keelson",
        "contexts": [{
            "name": "keelson",
            "context": { "cluster": "keelson", "user": "keelson", "namespace": "claudie" },
        }],
        "clusters": [{
            "name": "keelson",
            "cluster": {
                "server": format!("https://{address}"),
                "certificate-authority-data": BASE64_STANDARD.encode(authority),
            },
        }],
        "users": [{
            "name": "keelson",
            "user": {
                "client-certificate-data": BASE64_STANDARD.encode(&user.certificate),
                "client-key-data": BASE64_STANDARD.encode(&user.key),
            },
        }],
    });
    format!("{config:#}\n")
}
