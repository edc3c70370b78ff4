//! The folder `.keelson`.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    ops::Range,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{Credentials, files, pki};

pub const COMPOSE_FILE: &str = "compose.yaml";
pub const COMPOSE_OVERRIDE: &str = "compose.override.yaml";
pub const COMPOSE_VALUES: &str = ".env";
pub const COMPOSE_LOG: &str = "compose.log";
pub const KUBECONFIG: &str = "kubeconfig";
pub const KUBECTL: &str = "bin/kubectl";
pub const KUBECTL_CACHE: &str = "kubectl-cache";
const API_PORT: &str = "api-port";
const CREDENTIALS: &str = "credentials.json";
const GITIGNORE: &str = ".gitignore";
const PKI: &str = "pki";
const PKI_DRAFT: &str = "pki.draft";

const WRITTEN: [&str; 11] = [
    COMPOSE_FILE,
    COMPOSE_OVERRIDE,
    COMPOSE_VALUES,
    COMPOSE_LOG,
    KUBECONFIG,
    KUBECTL,
    KUBECTL_CACHE,
    API_PORT,
    CREDENTIALS,
    PKI,
    PKI_DRAFT,
];

/// Below the ports that the kernel and Docker hand out, which might take it while the stack is stopped.
const API_PORTS: Range<u16> = 20000..30000;

#[derive(Debug, Clone)]
pub struct State {
    folder: PathBuf,
}

impl State {
    pub fn beside(parent: &Path) -> Self {
        Self { folder: parent.join(".keelson") }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn has_secrets(&self) -> bool {
        self.path(CREDENTIALS).exists() && self.path(PKI).exists()
    }

    /// Generates what is missing, and keeps what is there.
    pub fn prepare(&self) -> Result<()> {
        files::create_folder(&self.folder)?;
        files::set_mode(&self.folder, 0o700)?;
        if !self.path(GITIGNORE).exists() {
            files::write(&self.path(GITIGNORE), "*\n", files::READABLE)?;
        }
        if !self.path(CREDENTIALS).exists() {
            Credentials::generate()?.save(&self.path(CREDENTIALS))?;
        }
        if !self.path(PKI).exists() {
            pki::generate(&self.path(PKI), &self.path(PKI_DRAFT))?;
        }
        if !self.path(API_PORT).exists() {
            files::write(&self.path(API_PORT), format!("{}\n", free_port()?), files::READABLE)?;
        }
        let kubeconfig = pki::admin_kubeconfig(&self.path(PKI), self.api_port()?)?;
        files::write(&self.path(KUBECONFIG), kubeconfig, files::PRIVATE)
    }

    pub fn ca_bundle(&self) -> Result<String> {
        pki::ca_bundle(&self.path(PKI))
    }

    pub fn authority_secret(&self) -> Result<String> {
        pki::authority_secret(&self.path(PKI))
    }

    pub fn credentials(&self) -> Result<Credentials> {
        Credentials::load(&self.path(CREDENTIALS))
    }

    pub fn api_port(&self) -> Result<u16> {
        let path = self.path(API_PORT);
        let port = files::read(&path)?.trim().parse();
        port.with_context(|| format!("{} holds no port; delete it to get a new one", path.display()))
    }

    pub fn api_port_is_free(&self) -> Result<()> {
        let port = self.api_port()?;
        bind(port).with_context(|| {
            let path = self.path(API_PORT);
            format!("the API server's port {port} is taken; free it, or delete {} to get another", path.display())
        })
    }

    pub fn link_kubectl(&self, program: &Path) -> Result<()> {
        let link = self.path(KUBECTL);
        if fs::read_link(&link).is_ok_and(|target| target == program) {
            return Ok(());
        }
        files::create_folder(&self.path("bin"))?;
        files::remove(&link)?;
        symlink(program, &link).with_context(|| format!("cannot create {}", link.display()))
    }

    /// Files that others put in the folder stay, and with them the folder.
    pub fn remove(&self) -> Result<()> {
        for name in WRITTEN {
            files::remove(&self.path(name))?;
        }
        let _ = fs::remove_dir(self.path("bin"));
        // What stays may be a kubeconfig, so it stays out of git too.
        if fs::read_dir(&self.folder).is_ok_and(|mut left| left.all(|e| e.is_ok_and(|e| e.file_name() == GITIGNORE))) {
            files::remove(&self.path(GITIGNORE))?;
            let _ = fs::remove_dir(&self.folder);
        }
        Ok(())
    }
}

/// Starts at a random port, since a stack that is stopped or still starting does not hold its own.
fn free_port() -> Result<u16> {
    let mut random = [0; 2];
    aws_lc_rs::rand::fill(&mut random).ok().context("the system gives no random numbers")?;
    let mut candidates = API_PORTS.cycle().skip(u16::from_le_bytes(random).into()).take(API_PORTS.len());
    candidates
        .find(|port| bind(*port).is_ok())
        .with_context(|| format!("no port in {API_PORTS:?} is free on 127.0.0.1"))
}

fn bind(port: u16) -> std::io::Result<()> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map(drop)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use secrecy::ExposeSecret;

    use super::*;
    use crate::tools::files_under;

    fn prepared(parent: &Path) -> State {
        let state = State::beside(parent);
        state.prepare().unwrap();
        state.link_kubectl(Path::new("/bin/sh")).unwrap();
        state
    }

    #[test]
    fn a_second_run_keeps_everything() {
        let parent = tempfile::tempdir().unwrap();
        let snapshot = |state: State| -> std::collections::BTreeMap<_, _> {
            files_under(state.folder())
                .unwrap()
                .into_iter()
                .map(|path| (path.clone(), fs::read(path).unwrap()))
                .collect()
        };
        assert_eq!(snapshot(prepared(parent.path())), snapshot(prepared(parent.path())));
    }

    #[test]
    fn secrets_are_private_and_unprintable() {
        let parent = tempfile::tempdir().unwrap();
        let state = prepared(parent.path());
        assert_eq!(fs::metadata(state.folder()).unwrap().permissions().mode() & 0o777, 0o700);
        let credentials = state.credentials().unwrap();
        assert_eq!(hex::decode(credentials.sealing_key.expose_secret()).unwrap().len(), 32);
        assert!(!format!("{credentials:?}").contains(credentials.nats.password.expose_secret()));
    }

    #[test]
    fn removal_spares_the_files_of_others() {
        let parent = tempfile::tempdir().unwrap();
        let state = prepared(parent.path());
        fs::write(state.path("bin/mine"), "").unwrap();
        state.remove().unwrap();
        let mut left = files_under(state.folder()).unwrap();
        left.sort();
        assert_eq!(left, [state.path(GITIGNORE), state.path("bin/mine")]);

        fs::remove_file(state.path("bin/mine")).unwrap();
        state.remove().unwrap();
        assert!(!state.folder().exists());
        state.remove().unwrap();
    }

    #[test]
    fn a_taken_port_is_named_with_the_way_out() {
        let parent = tempfile::tempdir().unwrap();
        let state = prepared(parent.path());
        let port = state.api_port().unwrap();
        let _other = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
        let error = state.api_port_is_free().unwrap_err().to_string();
        assert!(error.contains(&format!("port {port} is taken")) && error.contains(".keelson/api-port"), "{error}");
    }
}
