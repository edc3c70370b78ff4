//! From a source to objects, with real git, helm and kustomize. None of them is given the cluster.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use keelson_manifest::limits::SOURCE_BYTES;
use keelson_model::{
    addon::{Content, Poll, Source},
    bundle::SourceLogin,
    job::{AddonJob, Repository},
};
use keelson_settings::Downloads;
use keelson_worker::{Deadlines, Task, git::Git};
use kube::Client;
use serde_json::json;
use tokio::{process::Command, sync::Semaphore};

use super::{chart::Helm, kustomization, local_volumes, object::Object, objects::OWNER, substitute};

pub(super) const DEADLINES: Deadlines =
    Deadlines { to_finish: Duration::from_mins(5), to_stop: Duration::from_secs(5) };
/// helm takes some hundred MiB for a large repository's index.
const RENDERS_AT_ONCE: usize = 2;

pub struct Renderer {
    downloads: Downloads,
    ca_file: Option<PathBuf>,
    turns: Semaphore,
}

impl Renderer {
    pub fn new(downloads: Downloads, ca_file: Option<PathBuf>) -> Self {
        Self { downloads, ca_file, turns: Semaphore::new(RENDERS_AT_ONCE) }
    }

    pub async fn head(&self, task: &Task, poll: &Poll, login: Option<&SourceLogin>) -> Result<String> {
        let home = tempfile::tempdir()?;
        let repository = Repository { url: poll.url.clone(), revision: poll.revision.clone(), login: login.cloned() };
        Git::new(task, &repository, self.ca_file.as_deref(), home.path())?.resolve().await
    }

    pub(super) async fn render(
        &self,
        client: &Client,
        task: &Task,
        job: &AddonJob,
        is_upgrade: bool,
    ) -> Result<Vec<Object>> {
        let (_turn, home, content) = (self.turns.acquire().await?, tempfile::tempdir()?, &job.addon.content);
        let helm = Helm { task, job, home: home.path(), downloads: &self.downloads, ca_file: self.ca_file.as_deref() };
        let filled = |objects| {
            substitute::fill(objects, &json!({"values": content.values, "cluster": {"name": task.cluster.name}}))
        };
        let mut objects = match &content.source {
            Source::Inline(text) => filled(Object::parse_all(text.as_bytes()).context("the inline source")?)?,
            Source::LocalVolumes(nodes) => local_volumes::objects(nodes),
            Source::Chart(chart) => helm.template(client, &helm.pull(chart).await?, is_upgrade).await?,
            Source::Git { url, commit, path } => {
                let repository = Repository { url: url.clone(), revision: commit.clone(), login: job.login.clone() };
                // A link could lead to this service's own files.
                let git = Git::new(task, &repository, self.ca_file.as_deref(), home.path())?.without_links();
                let root = git.fetch().await?.folder;
                let folder = root.join(path.trim_start_matches('/'));
                ensure!(folder.is_dir(), "commit {commit} has no folder {path}; add it, or mend the path");
                if folder.join("Chart.yaml").is_file() {
                    helm.template(client, &folder, is_upgrade).await?
                } else if kustomization::file_in(&folder).is_some() {
                    kustomization::confine(&root, folder.strip_prefix(&root)?)?;
                    let built = run(task, command("kustomize", home.path()).arg("build").arg(&folder)).await?;
                    filled(Object::parse_all(&built).context("the output of kustomize")?)?
                } else {
                    filled(read_manifests(&root, &folder)?)?
                }
            }
        };
        ensure!(
            !objects.is_empty(),
            "the source has no objects, so nothing was changed; to remove them all, delete the Bundle"
        );
        objects.iter_mut().for_each(|object| self.mark(object, job, content));
        Ok(objects)
    }

    fn mark(&self, object: &mut Object, job: &AddonJob, content: &Content) {
        object.mark("labels", OWNER, job.name.as_str());
        match &content.bundle {
            Some(bundle) => {
                object.mark("labels", "keelson.io/bundle", &bundle.name);
                object.mark("labels", "keelson.io/bundle-namespace", &bundle.namespace);
                object.mark("annotations", "keelson.io/commit", &content.commit());
            }
            None => substitute::replace_images(&mut object.0, &self.downloads.overrides),
        }
    }
}

fn read_manifests(root: &Path, folder: &Path) -> Result<Vec<Object>> {
    let is_hidden =
        |entry: &walkdir::DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
    let (mut objects, mut bytes) = (Vec::new(), 0);
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(|entry| !is_hidden(entry)) {
        let entry = entry?;
        let ending = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
        if entry.file_type().is_file() && ["yaml", "yml", "json"].iter().any(|known| ending == *known) {
            bytes += entry.metadata()?.len();
            ensure!(bytes <= SOURCE_BYTES as u64, "the manifests take over 16 MiB; split them into several Bundles");
            let name = entry.path().strip_prefix(root)?.display();
            objects.extend(Object::parse_all(&fs::read(entry.path())?).with_context(|| format!("file {name}"))?);
        }
    }
    Ok(objects)
}

/// Its files and caches go into `home`.
pub(super) fn command(program: &str, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(home).env("HOME", home).envs(keelson_worker::way_out());
    command
}

pub(super) async fn run(task: &Task, command: &mut Command) -> Result<Vec<u8>> {
    let output = task.run_program(command, DEADLINES).await?;
    let (program, home) = (command.as_std().get_program().display(), command.as_std().get_current_dir());
    let complaint =
        String::from_utf8_lossy(&output.stderr).replace(&home.unwrap_or(Path::new("/-")).display().to_string(), "");
    let complaint: Vec<&str> = complaint.split_whitespace().take(120).collect();
    ensure!(output.status.success(), "{program} failed: {}", complaint.join(" "));
    Ok(output.stdout)
}
