//! Looks up and fetches one revision of a repository with real git.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use keelson_model::{
    Secret,
    job::Repository,
    url::{login_in, without_login},
};
use tokio::process::Command;

use crate::{Deadlines, Task, authorities, network_environment};

const DEADLINES: Deadlines = Deadlines { to_finish: Duration::from_mins(5), to_stop: Duration::from_secs(5) };
/// git reads the token from the environment, so that it is in no argument and no file.
const CREDENTIAL_HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$GIT_USER" "$GIT_TOKEN"; }; f"#;

pub struct Checkout {
    pub folder: PathBuf,
    pub commit: String,
}

pub struct Git<'a> {
    task: &'a Task,
    repository: &'a Repository,
    home: &'a Path,
    folder: PathBuf,
    authorities: PathBuf,
    makes_links: bool,
}

impl<'a> Git<'a> {
    /// `home` is a private folder, and gets the checkout.
    pub fn new(task: &'a Task, repository: &'a Repository, ca_file: Option<&Path>, home: &'a Path) -> Result<Self> {
        let login = login_in(&repository.url).map(|place| &repository.url[place]);
        login
            .into_iter()
            .flat_map(|login| login.rsplit(':').next())
            .for_each(|password| task.keep_secret(&Secret::new(password)));
        let folder = home.join("checkout");
        fs::create_dir(&folder)?;
        Ok(Self { task, repository, home, folder, authorities: authorities(ca_file, home)?, makes_links: true })
    }

    /// A symbolic link becomes a file that holds its target's name.
    pub fn without_links(self) -> Self {
        Self { makes_links: false, ..self }
    }

    pub async fn fetch(self) -> Result<Checkout> {
        let Repository { url, revision, .. } = self.repository;
        self.run(&["init", "--quiet"]).await?;
        // git tries a name as a tag before it tries it as a branch.
        self.run(&["fetch", "--quiet", "--depth=1", "--end-of-options", url, revision]).await?;
        self.run(&["-c", &format!("core.symlinks={}", self.makes_links), "checkout", "--quiet", "FETCH_HEAD"]).await?;
        Ok(Checkout { commit: self.run(&["rev-parse", "HEAD"]).await?, folder: self.folder })
    }

    /// The commit that the revision names.
    pub async fn resolve(self) -> Result<String> {
        let Repository { url, revision, .. } = self.repository;
        if matches!(revision.len(), 40 | 64) && revision.chars().all(|c| c.is_ascii_hexdigit()) {
            return Ok(revision.to_ascii_lowercase());
        }
        // An annotated tag is an object of its own, and `^{}` is its commit.
        let names = ["", "refs/tags/", "refs/heads/"]
            .map(|kind| [format!("{kind}{revision}^{{}}"), format!("{kind}{revision}")]);
        let names: Vec<&str> = names.as_flattened().iter().map(String::as_str).collect();
        let listing = self.run(&[&["ls-remote", "--end-of-options", url], &*names].concat()).await?;
        let find = |name: &&str| listing.lines().find_map(|line| line.strip_suffix(&format!("\t{name}")));
        let commit = names.iter().find_map(find).map(str::to_owned);
        commit.with_context(|| {
            format!("{} has no tag or branch {revision}; name one, or a whole commit hash", without_login(url))
        })
    }

    async fn run(&self, arguments: &[&str]) -> Result<String> {
        let Repository { url, revision, login } = self.repository;
        let mut git = Command::new("git");
        git.envs(network_environment())
            .env("HOME", self.home)
            .env("GIT_SSL_CAINFO", &self.authorities)
            .env("GIT_TERMINAL_PROMPT", "0");
        if let Some(login) = login {
            // For this server alone, in case it redirects to another.
            let server: Vec<&str> = url.splitn(4, '/').take(3).collect();
            git.env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_KEY_0", format!("credential.{}.helper", server.join("/")));
            git.env("GIT_CONFIG_VALUE_0", CREDENTIAL_HELPER);
            git.env("GIT_USER", login.username.expose()).env("GIT_TOKEN", login.token.expose());
        }
        let output = self.task.run_program(git.current_dir(&self.folder).args(arguments), DEADLINES).await?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "cannot fetch {revision} of {} ({}); check the URL, the revision and the Secret",
            without_login(url),
            complaint.lines().last().unwrap_or("git did not finish")
        );
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}
