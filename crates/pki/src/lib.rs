//! Makes the keys of a cluster: its certificate authorities, client certificates and SSH keys.

mod cipher;
mod import;
mod kubeconfig;

use std::{io::Write, net::Ipv4Addr, path::Path};

use anyhow::{Context, Result};
use aws_lc_rs::{encoding::AsDer, rsa::KeySize};
use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    Secret,
    access::KUBEADM_ADMINISTRATORS,
    keys::{Authorities, Identity, KeyPair, KubeletIdentities},
};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyUsagePurpose,
};
use rsa::{
    pkcs1::{EncodeRsaPrivateKey, LineEnding},
    pkcs8::DecodePrivateKey,
};
use time::OffsetDateTime;

pub use cipher::{Cipher, passphrase_id};
pub use import::{import_authorities, import_encryption};
pub use kubeconfig::{API_SERVER_NAME, Client, Kubeconfig, kubeconfig};

pub const AUTHORITY_LIFETIME: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
/// The controller manager's default.
const KUBELET_LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
/// A host whose clock is a little behind must not find a new certificate invalid.
const BACKDATING: SignedDuration = SignedDuration::from_hours(1);

/// The authorities that kubeadm would make, under the names that it gives them.
pub fn authorities(now: Timestamp) -> Result<Authorities> {
    Ok(Authorities {
        kubernetes: authority("kubernetes", now)?,
        front_proxy: authority("front-proxy-ca", now)?,
        etcd: authority("etcd-ca", now)?,
        service_account: key_pair()?,
    })
}

/// As `authorities`, for a later generation. Their names differ from the earlier ones', so no client mixes them up.
pub fn later_authorities(generation: u32, service_account: KeyPair, now: Timestamp) -> Result<Authorities> {
    let named = |name: &str| authority(&format!("{name}-{generation}"), now);
    Ok(Authorities {
        kubernetes: named("kubernetes")?,
        front_proxy: named("front-proxy-ca")?,
        etcd: named("etcd-ca")?,
        service_account,
    })
}

/// The certificate in which `earlier` vouches for the cluster's authority of this generation.
pub fn bridge(earlier: &Identity, generation: u32, later: &Identity, now: Timestamp) -> Result<String> {
    let mut params = authority_params(&format!("kubernetes-{generation}"), now)?;
    params.use_authority_key_identifier_extension = true;
    Ok(params.signed_by(&rcgen::KeyPair::from_pem(later.key.expose())?, &issuer(earlier)?)?.pem())
}

/// As a kubelet would ask for them. It renews both by itself.
pub fn kubelet(authority: &Identity, node: &str, address: Ipv4Addr, now: Timestamp) -> Result<KubeletIdentities> {
    let (user, group) = (format!("system:node:{node}"), "system:nodes");
    let mut server = params(&user, now, KUBELET_LIFETIME)?;
    server.distinguished_name.push(DnType::OrganizationName, group);
    server.subject_alt_names = CertificateParams::new([node.to_owned(), address.to_string()])?.subject_alt_names;
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Ok(KubeletIdentities {
        client: client(authority, &user, Some(group), now, KUBELET_LIFETIME)?,
        server: issue(authority, server)?,
    })
}

pub fn key_pair() -> Result<KeyPair> {
    let key = rcgen::KeyPair::generate()?;
    Ok(KeyPair { public: key.public_key_pem(), private: Secret::new(key.serialize_pem()) })
}

pub fn authority(name: &str, now: Timestamp) -> Result<Identity> {
    self_signed(name, &rcgen::KeyPair::generate()?, now)
}

/// The same name and key with a new lifetime, so that all it has signed stays valid.
pub fn renew_authority(name: &str, key: &Secret, now: Timestamp) -> Result<Identity> {
    self_signed(name, &rcgen::KeyPair::from_pem(key.expose())?, now)
}

fn self_signed(name: &str, key: &rcgen::KeyPair, now: Timestamp) -> Result<Identity> {
    Ok(Identity {
        certificate: authority_params(name, now)?.self_signed(key)?.pem(),
        key: Secret::new(key.serialize_pem()),
    })
}

fn authority_params(name: &str, now: Timestamp) -> Result<CertificateParams> {
    let mut params = params(name, now, AUTHORITY_LIFETIME)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    Ok(params)
}

/// A client certificate in the group that kubeadm binds to `cluster-admin`.
pub fn administrator(authority: &Identity, user: &str, now: Timestamp, lifetime: SignedDuration) -> Result<Identity> {
    client(authority, user, Some(KUBEADM_ADMINISTRATORS), now, lifetime)
}

pub fn client(
    authority: &Identity,
    user: &str,
    group: Option<&str>,
    now: Timestamp,
    lifetime: SignedDuration,
) -> Result<Identity> {
    issue(authority, client_params(user, group, now, lifetime)?)
}

/// As `client`, for a key that stays with its owner.
pub fn certify(
    authority: &Identity,
    public_key: &str,
    user: &str,
    group: &str,
    now: Timestamp,
    lifetime: SignedDuration,
) -> Result<String> {
    let key = rcgen::SubjectPublicKeyInfo::from_pem(public_key).ok();
    let key = key.context("the public key is not valid; give one of ECDSA, Ed25519 or RSA, in PEM")?;
    let mut params = client_params(user, Some(group), now, lifetime)?;
    params.use_authority_key_identifier_extension = true;
    // rcgen would derive it from the key, which may be certified more than once.
    params.serial_number = Some(random_bytes(16)?.into());
    Ok(params.signed_by(&key, &issuer(authority)?)?.pem())
}

fn client_params(
    user: &str,
    group: Option<&str>,
    now: Timestamp,
    lifetime: SignedDuration,
) -> Result<CertificateParams> {
    let mut params = params(user, now, lifetime)?;
    if let Some(group) = group {
        params.distinguished_name.push(DnType::OrganizationName, group);
    }
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    Ok(params)
}

/// Asks another authority to certify `key` as that of `user`.
pub fn signing_request(user: &str, key: &Secret) -> Result<String> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, user);
    Ok(params.serialize_request(&rcgen::KeyPair::from_pem(key.expose())?)?.pem()?)
}

/// A certificate for both ends of a connection between services.
pub fn service(authority: &Identity, names: &[String], now: Timestamp, lifetime: SignedDuration) -> Result<Identity> {
    let mut params = params(names.first().map_or("", String::as_str), now, lifetime)?;
    params.subject_alt_names = CertificateParams::new(names)?.subject_alt_names;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    issue(authority, params)
}

/// Writes the three files of a service's TLS folder. A reader sees each of them whole.
pub fn write_folder(folder: &Path, ca_certificate: &str, identity: &Identity) -> Result<()> {
    for (name, text) in
        [("ca.crt", ca_certificate), ("tls.key", identity.key.expose()), ("tls.crt", &identity.certificate)]
    {
        let mut draft =
            tempfile::NamedTempFile::new_in(folder).with_context(|| format!("cannot write to {}", folder.display()))?;
        draft.write_all(text.as_bytes())?;
        draft.persist(folder.join(name))?;
    }
    Ok(())
}

fn issuer(authority: &Identity) -> Result<Issuer<'static, rcgen::KeyPair>> {
    Ok(Issuer::from_ca_cert_pem(&authority.certificate, rcgen::KeyPair::from_pem(authority.key.expose())?)?)
}

fn issue(authority: &Identity, mut params: CertificateParams) -> Result<Identity> {
    let issuer = issuer(authority)?;
    params.use_authority_key_identifier_extension = true;
    let key = rcgen::KeyPair::generate()?;
    Ok(Identity { certificate: params.signed_by(&key, &issuer)?.pem(), key: Secret::new(key.serialize_pem()) })
}

fn params(name: &str, now: Timestamp, lifetime: SignedDuration) -> Result<CertificateParams> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = OffsetDateTime::from_unix_timestamp(now.checked_sub(BACKDATING)?.as_second())?;
    params.not_after = OffsetDateTime::from_unix_timestamp(now.checked_add(lifetime)?.as_second())?;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(params)
}

/// RSA-2048, the one kind that every cloud takes: PKCS#1 PEM, and the public key in OpenSSH form.
pub fn ssh_key() -> Result<KeyPair> {
    let generated = aws_lc_rs::rsa::KeyPair::generate(KeySize::Rsa2048)?.as_der()?;
    let private = rsa::PrivateKey::from_pkcs8_der(generated.as_ref())?.to_pkcs1_pem(LineEnding::LF)?;
    import_ssh_key(Secret::new(private.as_str()))
}

pub fn import_ssh_key(private: Secret) -> Result<KeyPair> {
    let key = russh::keys::decode_secret_key(private.expose(), None).ok().context("it is no SSH private key")?;
    Ok(KeyPair { public: key.public_key().to_openssh()?, private })
}

/// `bytes` random bytes, in hex.
pub fn random_hex(bytes: usize) -> Result<String> {
    random_bytes(bytes).map(hex::encode)
}

pub fn random_bytes(count: usize) -> Result<Vec<u8>> {
    let mut random = vec![0; count];
    aws_lc_rs::rand::fill(&mut random).context("the system gives no random numbers")?;
    Ok(random)
}
