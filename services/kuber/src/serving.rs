//! Approves the serving certificates of Keelson's own kubelets. Any other request is left for somebody else to judge.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr},
};

use anyhow::{Context, Result};
use k8s_openapi::{
    api::{
        certificates::v1::{CertificateSigningRequest, CertificateSigningRequestSpec},
        core::v1::Node,
    },
    jiff::{SignedDuration, Timestamp},
};
use keelson_model::names::NodeName;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch},
};
use serde_json::json;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest, parse_x509_pem};

use crate::{explain, or_absent};

const SIGNER: &str = "kubernetes.io/kubelet-serving";
const USER_PREFIX: &str = "system:node:";
const GROUP: &str = "system:nodes";
/// Kubernetes deletes old requests, so only for a new node does the lack of one say anything.
const NEW_FOR: SignedDuration = SignedDuration::from_mins(2);

/// When each node last asked for a certificate that was approved.
pub struct Approved(BTreeMap<NodeName, Timestamp>);

impl Approved {
    pub fn covers(&self, node: &Node) -> bool {
        let registered = node.creation_timestamp().map(|time| time.0).unwrap_or_default();
        let is_its_own = |asked: &Timestamp| registered.duration_since(*asked) < SignedDuration::from_secs(5);
        Timestamp::now().duration_since(registered) > NEW_FOR
            || self.0.get(&node.name_any().as_str().into()).is_some_and(is_its_own)
    }
}

/// What says which names a kubelet's certificate may have.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub known: &'a BTreeMap<NodeName, Ipv4Addr>,
    pub api_names: &'a BTreeMap<String, Option<NodeName>>,
    /// The Nodes, if a cloud's controller may give them further addresses. Their kubelets then ask for those too.
    pub listed: Option<&'a BTreeMap<String, Node>>,
}

impl Names<'_> {
    /// A kubelet can write any address into its own Node, so it gets none at which a client expects someone else.
    fn is_further_name(&self, node: &NodeName, name: &str) -> bool {
        let has_it = |node: &&Node| {
            node.status
                .iter()
                .flat_map(|status| status.addresses.iter().flatten())
                .any(|one| one.address.eq_ignore_ascii_case(name))
        };
        let mut owners = self.listed.into_iter().flat_map(BTreeMap::values).filter(has_it).map(ResourceExt::name_any);
        let is_local = name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
            || ["localhost", "kubernetes"].contains(&name.split('.').next().unwrap_or_default());
        (owners.next().as_deref(), owners.next()) == (Some(node.as_str()), None)
            && !(is_local || name.contains('*'))
            && !self.known.iter().any(|(other, address)| other.as_str() == name || address.to_string() == name)
            && self.api_names.get(name).is_none_or(|owner| owner.as_ref() == Some(node))
    }
}

pub async fn approve(client: &Client, names: Names<'_>) -> Result<Approved> {
    let (api, mut approved) = (Api::<CertificateSigningRequest>::all(client.clone()), BTreeMap::new());
    for request in
        api.list(&ListParams::default().fields(&format!("spec.signerName={SIGNER}"))).await.map_err(explain)?
    {
        let Some(node) = rightful_node(&request.spec, names) else { continue };
        if request.status.as_ref().and_then(|status| status.conditions.as_ref()).is_none_or(Vec::is_empty) {
            let condition = json!({"type": "Approved", "status": "True", "reason": "KeelsonNode", "message": "its name and address are those of a node that Keelson made"});
            // The version keeps this from approving another request of the same name.
            let patch = json!({"metadata": {"resourceVersion": request.resource_version()}, "status": {"conditions": [condition]}});
            let approval = api.patch_approval(&request.name_any(), &Default::default(), &Patch::Merge(patch)).await;
            if approval.as_ref().err().and_then(crate::status_code) != Some(409) {
                or_absent(approval).with_context(|| format!("cannot approve the certificate of {node}"))?;
            }
        }
        let asked = request.creation_timestamp().map(|time| time.0).unwrap_or_default();
        approved.entry(node).and_modify(|last| *last = asked.max(*last)).or_insert(asked);
    }
    Ok(Approved(approved))
}

fn rightful_node(spec: &CertificateSigningRequestSpec, names: Names) -> Option<NodeName> {
    let user = spec.username.as_deref()?;
    let (name, address) = names.known.get_key_value(&user.strip_prefix(USER_PREFIX)?.into())?;
    let (_, pem) = parse_x509_pem(&spec.request.0).ok()?;
    let (_, request) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    let subject: Vec<_> =
        request.certification_request_info.subject.iter_attributes().map(|part| part.as_str().ok()).collect();
    let is_own = |other: &GeneralName| {
        let text = match other {
            GeneralName::DNSName(host) if *host == name.as_str() => return true,
            GeneralName::IPAddress(bytes) if *bytes == address.octets() => return true,
            GeneralName::DNSName(host) => Some(host.trim_end_matches('.').to_lowercase()),
            GeneralName::IPAddress(bytes) => {
                let address =
                    <[u8; 4]>::try_from(*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(*bytes).map(IpAddr::from));
                address.ok().map(|address| address.to_canonical().to_string())
            }
            _ => None,
        };
        text.is_some_and(|text| names.is_further_name(name, &text))
    };
    // The signer reads every attribute, so there may be only the one that is checked here.
    let has_own_names = request.certification_request_info.attributes().len() == 1
        && request.requested_extensions()?.all(|extension| {
            matches!(extension, ParsedExtension::SubjectAlternativeName(names) if names.general_names.iter().all(is_own))
        });
    let is_for_serving = |usage: &String| matches!(&**usage, "digital signature" | "key encipherment" | "server auth");
    let is_rightful = has_own_names
        && subject.len() == 2
        && BTreeSet::from_iter(subject) == [Some(user), Some(GROUP)].into()
        && spec.groups.iter().flatten().any(|group| group == GROUP)
        && spec.usages.iter().flatten().all(is_for_serving);
    is_rightful.then(|| name.clone())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};

    use super::*;

    const FURTHER: [&str; 3] = ["203.0.113.1", "2001:db8::1", "a.cloud.test"];
    const OF_OTHERS: [&str; 7] =
        ["203.0.113.2", "192.168.2.2", "b", "API.test", "kubernetes.default", "127.0.0.1", "*.test"];

    fn is_approved(user: &str, subject: &str, names: &[&str], usage: &str) -> bool {
        let mut params = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, GROUP);
        params.distinguished_name.push(DnType::CommonName, format!("{USER_PREFIX}{subject}"));
        let spec = CertificateSigningRequestSpec {
            request: ByteString(params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap().into()),
            username: Some(format!("{USER_PREFIX}{user}")),
            groups: Some(vec![GROUP.into()]),
            usages: Some(vec![usage.into()]),
            ..Default::default()
        };
        let node = |name: &str, addresses: &[&str]| {
            let addresses =
                Vec::from_iter(addresses.iter().map(|address| json!({"type": "ExternalIP", "address": address})));
            let node = json!({"metadata": {"name": name}, "status": {"addresses": addresses}});
            (name.to_owned(), serde_json::from_value(node).unwrap())
        };
        let claimed = [&FURTHER[..], &OF_OTHERS[..]].concat();
        let names = Names {
            known: &[("a".into(), [192, 168, 2, 1].into()), ("b".into(), [192, 168, 2, 2].into())].into(),
            api_names: &[("api.test".into(), None), ("203.0.113.1".into(), Some("a".into()))].into(),
            listed: Some(&[node("a", &claimed), node("b", &["203.0.113.2"])].into()),
        };
        rightful_node(&spec, names).is_some()
    }

    #[test]
    fn a_kubelet_gets_a_certificate_for_its_own_name_and_address_alone() {
        assert!(is_approved("a", "a", &["a", "192.168.2.1"], "server auth"));
        assert!(!is_approved("a", "a", &["a", "192.168.2.2"], "server auth"));
        assert!(!is_approved("a", "a", &["a", "kubernetes.default"], "server auth"));
        assert!(!is_approved("a", "b", &["a"], "server auth"));
        assert!(!is_approved("stranger", "stranger", &["stranger"], "server auth"));
        assert!(!is_approved("a", "a", &["a"], "client auth"));
    }

    #[test]
    fn it_gets_the_further_addresses_of_its_node_unless_they_are_someone_elses() {
        assert!(is_approved("a", "a", &FURTHER, "server auth"));
        for name in OF_OTHERS.into_iter().chain(["198.51.100.9"]) {
            assert!(!is_approved("a", "a", &["a", name], "server auth"), "{name}");
        }
    }
}
