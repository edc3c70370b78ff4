//! The forms that Kubernetes, DNS and Linux require of names.

use std::net::IpAddr;

use base64::{Engine, prelude::BASE64_STANDARD};
use ipnet::IpNet;

pub(crate) const DNS_LABEL: &str =
    "use up to 63 lower-case letters, digits and '-', with a letter or digit at each end";
pub(crate) const DNS_SUBDOMAIN: &str =
    "use up to 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end";
pub(crate) const LABEL_VALUE: &str =
    "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
pub(crate) const GOOGLE_NAME: &str =
    "use a lower-case letter, then up to 62 lower-case letters, digits or '-', with no '-' at the end";
pub(crate) const QUALIFIED_NAME: &str = "write name or example.com/name, where name is up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

fn is_word(text: &str, inner: &[char]) -> bool {
    let is_end = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_end)
        && text.ends_with(is_end)
        && text.chars().all(|c| is_end(c) || inner.contains(&c))
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    is_word(text, &['-']) && !text.contains(|c: char| c.is_ascii_uppercase())
}

pub(crate) fn is_google_name(text: &str) -> bool {
    is_dns_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase())
}

pub(crate) fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text, &['-', '_', '.'])
}

pub(crate) fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

/// Helm would take anything less exact for a range.
pub fn is_chart_version(text: &str) -> bool {
    semver::Version::parse(text.strip_prefix('v').unwrap_or(text)).is_ok()
}

/// Wide enough for directory accounts such as `jo.doe@example.com`.
pub(crate) fn is_username(text: &str) -> bool {
    let is_start = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.len() <= 255 && text.starts_with(is_start) && text.chars().all(|c| is_start(c) || "-.@".contains(c))
}

/// A name inside a DNS zone, which may be the apex or a wildcard.
pub(crate) fn is_record_name(text: &str) -> bool {
    matches!(text, "@" | "*") || is_dns_subdomain(&dns_spelling(text.strip_prefix("*.").unwrap_or(text)))
}

/// The one spelling of a DNS name: lower case, with no final dot.
pub fn dns_spelling(name: &str) -> String {
    name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase()
}

/// The one spelling of a static node's endpoint, or `None` if it cannot name a host.
pub fn host_identity(endpoint: &str) -> Option<String> {
    if let Ok(address) = endpoint.parse::<IpAddr>() {
        let address = address.to_canonical();
        return (!address.is_unspecified() && !address.is_multicast()).then(|| address.to_string());
    }
    let name = dns_spelling(endpoint);
    let is_mistyped_address = name.rsplit('.').next()?.bytes().all(|byte| byte.is_ascii_digit());
    // Container and LAN resolvers serve names with underscores.
    (is_dns_subdomain(&name.replace('_', "-")) && !is_mistyped_address).then_some(name)
}

/// The host and the port of `HOST` or `HOST:PORT`. An IPv6 address with a port has brackets.
pub fn api_endpoint(text: &str) -> Option<(String, Option<u16>)> {
    if let Some(host) = host_identity(text) {
        return Some((host, None));
    }
    let (host, port) = text.rsplit_once(':')?;
    let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    Some((host_identity(host)?, Some(port.parse().ok().filter(|port| *port > 0)?)))
}

/// The one spelling of a name in a certificate, which may start with `*.`.
pub fn certificate_name(text: &str) -> Option<String> {
    match text.strip_prefix("*.") {
        Some(domain) => is_dns_subdomain(&dns_spelling(domain)).then(|| dns_spelling(text)),
        None => host_identity(text).filter(|name| !name.contains('_')),
    }
}

/// A range in CIDR form, or one address.
pub fn address_range(text: &str) -> Option<IpNet> {
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok().map(|range| range.trunc())
}

/// The kind and the key alone, from a `.pub` file or a line that `ssh-keyscan` printed.
pub fn host_key(text: &str) -> Option<String> {
    let is_kind = |word: &str| matches!(word, "ssh-ed25519" | "ssh-rsa") || word.starts_with("ecdsa-sha2-nistp");
    let mut words = text.split_whitespace().skip_while(|word| !is_kind(word));
    let (kind, key) = (words.next()?, words.next()?);
    // Inside, a key starts with the length of its kind and then the kind.
    let is_of_kind = BASE64_STANDARD.decode(key).ok()?.get(4..)?.starts_with(kind.as_bytes());
    is_of_kind.then(|| format!("{kind} {key}"))
}
