//! Reads the keys of a cluster that someone else has founded. No error quotes a key.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    Secret,
    keys::{Authorities, Identity, KeyPair},
};
use rcgen::PublicKeyData;
use serde_json::Value;
use x509_parser::pem::parse_x509_pem;

/// `file` gives the text of each key of the Secret that `adopt` names.
pub fn import_authorities(file: impl Fn(&str) -> Result<Secret>) -> Result<Authorities> {
    // Certificates are joined into bundles, so each must end its last line.
    let pem = |name: &str| file(name).map(|text| format!("{}\n", text.expose().replace("\r\n", "\n").trim()));
    let authority = |name: &str| {
        let (certificate, key) = (pem(&format!("{name}.crt"))?, Secret::new(pem(&format!("{name}.key"))?));
        let identity = Identity { certificate, key };
        check_authority(&identity).with_context(|| format!("{name}.crt and {name}.key"))?;
        anyhow::Ok(identity)
    };
    let service_account = KeyPair { public: pem("sa.pub")?, private: Secret::new(pem("sa.key")?) };
    let public = parse_x509_pem(service_account.public.as_bytes()).ok().map(|(_, pem)| pem.contents);
    ensure!(
        public == Some(public_half(&service_account.private).context("sa.key")?),
        "sa.pub is not the public half of sa.key"
    );
    Ok(Authorities {
        kubernetes: authority("ca")?,
        front_proxy: authority("front-proxy-ca")?,
        etcd: authority("etcd-ca")?,
        service_account,
    })
}

fn public_half(key: &Secret) -> Result<Vec<u8>> {
    let key = rcgen::KeyPair::from_pem(key.expose()).ok().context("it is no RSA or ECDSA key in PEM")?;
    Ok(key.subject_public_key_info())
}

fn check_authority(authority: &Identity) -> Result<()> {
    let (_, pem) = parse_x509_pem(authority.certificate.as_bytes()).ok().context("the certificate is not PEM")?;
    let certificate = pem.parse_x509().ok().context("the certificate cannot be read")?;
    ensure!(certificate.is_ca(), "the certificate is no authority's");
    ensure!(certificate.public_key().raw == public_half(&authority.key)?, "the key is not that of the certificate");
    let trial = crate::client(authority, "trial", None, Timestamp::now(), SignedDuration::from_mins(1));
    trial.map(drop).context("they cannot sign a certificate")
}

/// An EncryptionConfiguration in JSON, if Keelson can give it to any control node.
pub fn import_encryption(text: &Secret) -> Result<Secret> {
    let configuration: Value = serde_saphyr::from_str(text.expose()).ok().context("it is not YAML")?;
    let entries = configuration["resources"].as_array().filter(|entries| !entries.is_empty());
    for entry in entries.context("it is no EncryptionConfiguration, since it lists no resources")? {
        let providers = entry["providers"].as_array().filter(|_| entry["resources"].is_array());
        for (kind, settings) in providers
            .context("an entry lacks its resources or its providers")?
            .iter()
            .filter_map(Value::as_object)
            .flatten()
        {
            ensure!(kind != "kms", "it has a KMS provider, whose plugin a new control node would lack");
            let mut names = settings["keys"].as_array().into_iter().flatten().filter_map(|key| key["name"].as_str());
            ensure!(!names.any(|name| name.starts_with("keelson-")), "it has a key whose name Keelson uses itself");
        }
    }
    Ok(Secret::new(configuration.to_string()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn files(authorities: &Authorities) -> BTreeMap<String, String> {
        authorities.files().into_iter().map(|(path, text)| (path.replace('/', "-"), text.to_owned())).collect()
    }

    fn import(files: &BTreeMap<String, String>) -> Result<Authorities> {
        import_authorities(|name| Ok(Secret::new(&files[name])))
    }

    #[test]
    fn authorities_are_read_however_their_lines_end_and_not_with_another_key() {
        let (own, other) =
            (crate::authorities(Timestamp::now()).unwrap(), crate::authorities(Timestamp::now()).unwrap());
        let retyped = files(&own).into_iter().map(|(name, text)| (name, text.trim().replace('\n', "\r\n"))).collect();
        assert_eq!(import(&retyped).unwrap(), own);
        for (name, cause) in [("etcd-ca.key", "not that of the certificate"), ("sa.pub", "not the public half")] {
            let mut mixed = files(&own);
            mixed.insert(name.to_owned(), files(&other)[name].clone());
            let error = format!("{:#}", import(&mixed).unwrap_err());
            assert!(error.contains(name) && error.contains(cause), "{error}");
        }
    }

    #[test]
    fn an_encryption_that_cannot_move_is_refused_without_its_key() {
        let with = |provider: &str| format!("resources:\n- resources: [secrets]\n  providers:\n  - {provider}\n");
        let import = |text: &str| import_encryption(&Secret::new(text)).map_err(|error| format!("{error:#}"));
        assert!(
            import(&with("aescbc: {keys: [{name: one, secret: aGlkZGVu}]}")).unwrap().expose().contains("aGlkZGVu")
        );
        for (text, cause) in [
            (with("kms: {name: vault}"), "KMS"),
            (with("secretbox: {keys: [{name: keelson-1-abc, secret: aGlkZGVu}]}"), "name"),
            (with("aescbc: {keys: [{secret: aGlkZGVu"), "not YAML"),
            ("kind: Policy".to_owned(), "no resources"),
        ] {
            let error = import(&text).unwrap_err();
            assert!(error.contains(cause) && !error.contains("aGlkZGVu"), "{error}");
        }
    }
}
