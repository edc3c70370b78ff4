//! Pushes images to a registry.

use std::{str::FromStr, time::Duration};

use anyhow::{Context, Error, Result, ensure};
use keelson_local_stack::docker;

use crate::VERSION;

const PUSH_WITHIN: Duration = Duration::from_mins(30);

/// A host and an optional path, under which each component has a repository.
#[derive(Debug, Clone)]
pub struct Registry(String);

impl FromStr for Registry {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(!text.contains("://"), "a registry has no scheme; write it as registry.example/keelson");
        let host = text.split('/').next().unwrap_or_default();
        // Docker would take any other first part for an account at its default registry.
        ensure!(
            host == "localhost" || host.contains(['.', ':']),
            "it does not start with a host; write it as registry.example/keelson"
        );
        Ok(Self(text.trim_end_matches('/').to_owned()))
    }
}

impl Registry {
    /// Returns the pushed image's reference, with both its tag and its digest.
    pub async fn push(&self, component: &str, local_tag: &str) -> Result<String> {
        let target = format!("{}/{component}:{VERSION}", self.0);
        eprintln!("Pushing {target}");
        docker::command(["tag", local_tag, &target])
            .text()
            .await
            .with_context(|| format!("cannot name an image {target}; check --registry"))?;
        let pushed = docker::command(["push", &target]).deadline(PUSH_WITHIN).text().await;
        docker::command(["image", "rm", &target]).output().await?;
        let report = pushed
            .with_context(|| format!("cannot push {target}; check --registry, and `docker login` if it needs one"))?;
        let digest =
            digest_in(&report).with_context(|| format!("`docker push {target}` named no digest:\n{report}"))?;
        Ok(format!("{target}@{digest}"))
    }
}

/// Not from `docker image inspect`, which also lists the digests of earlier pushes and pulls.
fn digest_in(report: &str) -> Option<&str> {
    report.rsplit_once(" digest: ")?.1.split_whitespace().next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_starts_with_a_host() {
        for (text, prefix) in [("localhost", "localhost"), ("box:5000/", "box:5000"), ("r.test/a/b", "r.test/a/b")] {
            assert_eq!(text.parse::<Registry>().unwrap().0, prefix);
        }
        for (text, cause) in [("", "a host"), ("team/a.b", "a host"), ("https://r.test", "no scheme")] {
            let error = text.parse::<Registry>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn the_digest_comes_from_the_end_of_the_report() {
        assert_eq!(digest_in("5f70: Pushed\n0.1.0: digest: sha256:ab12 size: 1155"), Some("sha256:ab12"));
        assert_eq!(digest_in("5f70: Pushed"), None);
    }
}
