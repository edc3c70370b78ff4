//! Edits the ClusterConfiguration that kubeadm keeps in the cluster, which later joins and upgrades read.
//!
//! Only named keys are set, so what the user has added to it stays.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::ConfigMap;
use keelson_kube_access::explain;
use keelson_model::{
    Secret,
    job::{ClusterSetup, Identity, Target},
};
use keelson_ssh::{CONFIRM_OWNER, Host, Procedure, Tunnel};
use keelson_worker::Task;
use kube::{Api, Client};
use serde_json::Value;

const CONFIG_MAP: &str = "kubeadm-config";
const KEY: &str = "ClusterConfiguration";
const ADMIN_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
const LONGEST_KUBECONFIG: usize = 1 << 16;

pub enum Edit {
    ImageTags {
        etcd: String,
        coredns: String,
    },
    EtcdTag(&'static str),
    CertificateLifetime(SignedDuration),
    /// Gives an adopted cluster the endpoint and the components' settings of this ClusterConfiguration, once.
    TakeOver(Value),
}

/// It writes nothing if the values are there already.
pub async fn edit(task: &Task, target: &Target, setup: &ClusterSetup, edit: &Edit) -> Result<()> {
    let (client, _tunnel) = administer(task, target, setup).await?;
    edit_with(client, edit).await
}

pub async fn edit_with(client: Client, edit: &Edit) -> Result<()> {
    let outcome = update(&Api::namespaced(client, "kube-system"), edit).await;
    outcome.with_context(|| format!("cannot edit the ConfigMap kube-system/{CONFIG_MAP}"))
}

/// Acts as the administrator of `target`, a control node, for as long as the tunnel is kept.
pub async fn administer(task: &Task, target: &Target, setup: &ClusterSetup) -> Result<(Client, Tunnel)> {
    let host = Host::connect(&target.login).await?;
    // The fence turns away a worker that has lost its task.
    host.run(task, &(&target.login.node).into(), &Procedure::on(target, [CONFIRM_OWNER])).await?;
    let administrator =
        administrator(&host.read_part(ADMIN_KUBECONFIG, LONGEST_KUBECONFIG, 0).await?).with_context(|| {
            format!("{ADMIN_KUBECONFIG} holds no client certificate; restore it from another control node")
        })?;
    task.keep_secret(&administrator.key);
    let gateway = std::slice::from_ref(&target.login);
    let (config, tunnel) = keelson_kube_access::connect(gateway, &setup.trust.kubernetes, &administrator).await?;
    Ok((config.try_into()?, tunnel))
}

/// The replacement carries the resource version, so another's change in between fails it and is not lost.
async fn update(config_maps: &Api<ConfigMap>, edit: &Edit) -> Result<()> {
    let mut config_map = config_maps.get(CONFIG_MAP).await.map_err(explain)?;
    let text = config_map.data.as_mut().and_then(|data| data.get_mut(KEY));
    let text = text.with_context(|| format!("it has no key {KEY}; put that back"))?;
    if let Some(edited) = edit.applied_to(text)? {
        *text = edited;
        config_maps.replace(CONFIG_MAP, &Default::default(), &config_map).await.map_err(explain)?;
    }
    Ok(())
}

/// No error of the parser is passed on, since it would quote the key.
fn administrator(kubeconfig: &[u8]) -> Option<Identity> {
    let kubeconfig: Value = serde_saphyr::from_str(str::from_utf8(kubeconfig).ok()?).ok()?;
    let user = &kubeconfig["users"][0]["user"];
    let pem = |key: &str| String::from_utf8(BASE64_STANDARD.decode(user[key].as_str()?).ok()?).ok();
    Some(Identity { certificate: pem("client-certificate-data")?, key: Secret::new(pem("client-key-data")?) })
}

impl Edit {
    /// `None` if nothing changes.
    fn applied_to(&self, yaml: &str) -> Result<Option<String>> {
        let before: Value = serde_saphyr::from_str(yaml).with_context(|| format!("its {KEY} is not YAML; mend it"))?;
        let mut after = before.clone();
        match self {
            Self::ImageTags { etcd, coredns } => {
                set(&mut after, &["etcd", "local", "imageTag"], etcd)?;
                set(&mut after, &["dns", "imageTag"], coredns)?;
            }
            Self::EtcdTag(tag) => set(&mut after, &["etcd", "local", "imageTag"], tag)?,
            Self::TakeOver(own) if before["controlPlaneEndpoint"] == own["controlPlaneEndpoint"] => {}
            Self::TakeOver(own) => {
                let paths: [&[&str]; 7] = [
                    &["controlPlaneEndpoint"],
                    &["certificateValidityPeriod"],
                    &["apiServer"],
                    &["controllerManager"],
                    &["scheduler"],
                    &["etcd", "local", "extraArgs"],
                    &["etcd", "local", "extraEnvs"],
                ];
                for path in paths {
                    *place_of(&mut after, path)? = path.iter().fold(own, |parent, key| &parent[key]).clone();
                }
            }
            Self::CertificateLifetime(lifetime) => {
                // kubeadm spells it in hours, minutes and seconds.
                let present = before["certificateValidityPeriod"].as_str().and_then(|period| period.parse().ok());
                if present != Some(*lifetime) {
                    set(&mut after, &["certificateValidityPeriod"], &format!("{}s", lifetime.as_secs()))?;
                }
            }
        }
        Ok((after != before).then(|| serde_saphyr::to_string(&after)).transpose()?)
    }
}

fn set(document: &mut Value, path: &[&str], text: &str) -> Result<()> {
    place_of(document, path).map(|place| *place = text.into())
}

fn place_of<'a>(document: &'a mut Value, path: &[&str]) -> Result<&'a mut Value> {
    let mut place = document;
    for key in path {
        if place.is_null() {
            *place = Value::Object(Default::default());
        }
        let mapping =
            place.as_object_mut().with_context(|| format!("{} has no place in it; mend it", path.join(".")))?;
        place = mapping.entry(*key).or_insert(Value::Null);
    }
    Ok(place)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const STORED: &str = r#"apiServer:
  extraArgs:
  - name: audit-log-maxage
    value: "30"
  - name: profiling
    value: "false"
  - name: mode
    value: "on"
  - name: umask
    value: "0755"
  - name: note
    value: 'imageTag: v1'
certificateValidityPeriod: 8760h0m0s
dns:
  imageTag: 1.11.1-vendor
etcd:
  local:
    imageTag: v3.5.21
proxy: {}
"#;

    fn parsed(yaml: &str) -> Value {
        serde_saphyr::from_str(yaml).unwrap()
    }

    #[test]
    fn each_tag_is_found_by_its_key_and_the_users_values_stay_strings() {
        let edit = Edit::ImageTags { etcd: "3.6.5-0".into(), coredns: "v1.12.1".into() };
        let edited = edit.applied_to(STORED).unwrap().unwrap();
        let mut expected = parsed(STORED);
        expected["etcd"]["local"]["imageTag"] = json!("3.6.5-0");
        expected["dns"]["imageTag"] = json!("v1.12.1");
        assert_eq!(parsed(&edited), expected);
        // kubeadm reads YAML 1.1, in which these are no strings without their quotes.
        for value in ["30", "false", "on", "0755"] {
            assert!(edited.contains(value) && !edited.contains(&format!("value: {value}")), "{edited}");
        }
        assert_eq!(edit.applied_to(&edited).unwrap(), None);
    }

    #[test]
    fn a_lifetime_is_written_only_if_it_is_another() {
        let hours = |hours| Edit::CertificateLifetime(SignedDuration::from_hours(hours)).applied_to(STORED).unwrap();
        assert_eq!(hours(8760), None);
        assert_eq!(parsed(&hours(1).unwrap())["certificateValidityPeriod"], "3600s");
    }

    #[test]
    fn a_configuration_of_another_shape_is_refused() {
        let edit = Edit::ImageTags { etcd: "3.6.5-0".into(), coredns: "v1.12.1".into() };
        let refusal = edit.applied_to("etcd: [local]").unwrap_err().to_string();
        assert_eq!(refusal, "etcd.local.imageTag has no place in it; mend it");
    }
}
