//! A local stack in a folder of its own.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use keelson_local_stack::{Process, SERVICES, Stack, docker};
use kube::config::Kubeconfig;
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    checks::{TIMEOUT, contains, eventually, same},
    cluster::{Cluster, Node},
    manifest::Manifest,
};

/// The first start may have to build every image.
pub const UP_DEADLINE: Duration = Duration::from_mins(40);

pub struct Installation {
    pub folder: TempDir,
    pub stack: Stack,
    /// The `keelson` under test: the one that `KEELSON_E2E_PROGRAM` names, or the one beside this program.
    pub program: PathBuf,
}

/// What a command printed, on both of its streams, and how it exited.
pub struct Answer {
    pub code: Option<i32>,
    pub text: String,
}

pub async fn answer(process: Process) -> Result<Answer> {
    let output = process.output().await?;
    Ok(Answer { code: output.status.code(), text: String::from_utf8([output.stdout, output.stderr].concat())? })
}

impl Installation {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("keelson-e2e-").tempdir()?;
        let program = match std::env::var_os("KEELSON_E2E_PROGRAM") {
            Some(path) => std::fs::canonicalize(path).context("KEELSON_E2E_PROGRAM names no file")?,
            None => std::env::current_exe()?.with_file_name("keelson"),
        };
        Ok(Self { stack: Stack::in_folder(folder.path())?, folder, program })
    }

    pub fn keelson(&self, arguments: &[&str]) -> Process {
        self.command(&self.program, arguments)
    }

    /// Runs any build of `keelson` on this stack.
    pub fn command(&self, program: &Path, arguments: &[&str]) -> Process {
        // Set, so that a developer's own KUBECONFIG is never used.
        Process::new(program)
            .current_dir(self.folder.path())
            .env("KUBECONFIG", self.stack.kubeconfig())
            .args(arguments)
            .deadline(TIMEOUT)
    }

    /// The command must fail with these words, when nobody answers its questions.
    pub async fn refuses(&self, arguments: &[&str], words: &str) -> Result<()> {
        let answer = answer(self.keelson(arguments).input(String::new())).await?;
        contains(&answer.text, &[words])?;
        same("the exit code", answer.code, Some(1))
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Process {
        self.stack.kubectl_with(arguments).deadline(TIMEOUT)
    }

    /// Runs `keelson up`, with a file if one is given, and returns what it printed.
    pub async fn up(&self, file: Option<&str>) -> Result<String> {
        let up = match file {
            Some(text) => {
                std::fs::write(self.folder.path().join("cluster.yaml"), text)?;
                self.keelson(&["up", "-f", "cluster.yaml"])
            }
            None => self.keelson(&["up"]),
        };
        let Answer { code, text } = answer(up.deadline(UP_DEADLINE)).await?;
        ensure!(code == Some(0), "keelson up failed:\n{text}");
        Ok(text)
    }

    pub async fn down(&self) -> Result<()> {
        self.keelson(&["down", "--abandon"]).text().await?;
        let project = self.stack.label();
        for kind in [docker::Kind::Container, docker::Kind::Network, docker::Kind::Volume] {
            same("what `keelson down` left", docker::find(kind, &[&project]).await?.len(), 0)?;
        }
        same("the nodes that `keelson down` left", self.node_containers().await?.len(), 0)?;
        same("the .keelson folder exists", self.folder.path().join(".keelson").exists(), false)
    }

    /// For the management cluster, where kubectl would be too slow.
    pub async fn client(&self) -> Result<kube::Client> {
        let kubeconfig = Kubeconfig::read_from(self.stack.kubeconfig())?;
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        config.proxy_url = None;
        Ok(config.try_into()?)
    }

    pub async fn apply(&self, object: &Value) -> Result<()> {
        self.kubectl(&["apply", "-f", "-"]).input(object.to_string()).text().await.map(drop)
    }

    pub async fn apply_and_wait(&self, manifest: &Manifest) -> Result<()> {
        self.apply(&manifest.0).await?;
        self.wait_until_ready().await
    }

    pub async fn wait_until_ready(&self) -> Result<()> {
        self.kubectl(&["wait", "--for=condition=Ready", "inputmanifest/local", "--timeout=5m"]).text().await.map(drop)
    }

    pub async fn get(&self, arguments: &[&str]) -> Result<Value> {
        Ok(serde_json::from_slice(&self.kubectl(&["get", "-o", "json"]).args(arguments).bytes().await?)?)
    }

    pub async fn status(&self) -> Result<Value> {
        Ok(self.get(&["inputmanifest/local"]).await?["status"].take())
    }

    /// Waits until the condition `Accepted` has this reason and these words. Returns its message.
    pub async fn await_reason(&self, reason: &str, words: &[&str]) -> Result<String> {
        eventually(&format!("the status says {reason}"), async || {
            let accepted = self.status().await?["conditions"][0].take();
            same(&accepted.to_string(), accepted["reason"].as_str(), Some(reason))?;
            let message = accepted["message"].as_str().unwrap_or_default();
            contains(message, words).map(|()| message.to_owned())
        })
        .await
    }

    /// Runs the command with this annotation that `advice` quotes.
    pub async fn follow_advice(&self, advice: &str, annotation: &str) -> Result<()> {
        let command =
            advice.split('`').find(|quoted| quoted.contains(annotation)).context("it names no such command")?;
        self.kubectl(&Vec::from_iter(command.split(' ').skip(1))).text().await.map(drop)
    }

    pub async fn events(&self) -> Result<String> {
        let columns = "-o=custom-columns=:type,:reason,:action,:message";
        let table = self.kubectl(&["get", "events", columns]).text().await?;
        Ok(table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect())
    }

    /// The content of an output Secret, found by its labels as users' scripts find it.
    pub async fn output(&self, kind: &str) -> Result<String> {
        let selector = format!("claudie.io/project=claudie-local,claudie.io/cluster=local,claudie.io/output={kind}");
        let template = format!("-o=go-template={{{{range .items}}}}{{{{.data.{kind} | base64decode}}}}{{{{end}}}}");
        self.kubectl(&["get", "secrets", "-l", &selector, &template]).text().await
    }

    pub async fn cluster(&self) -> Result<Cluster> {
        let kubeconfig = self.folder.path().join("workload.yaml");
        std::fs::write(&kubeconfig, self.output("kubeconfig").await?)?;
        Ok(Cluster { kubectl: self.stack.kubectl(), kubeconfig })
    }

    /// From every other machine, while it runs on.
    pub async fn set_cut_off(&self, node: &Node, is_cut_off: bool) -> Result<()> {
        let verb = if is_cut_off { "-I" } else { "-D" };
        let script =
            format!("iptables -w -t raw {verb} PREROUTING -i eth0 -j DROP; iptables -w {verb} OUTPUT -o eth0 -j DROP");
        on_node(&self.container_of(node.name()).await?, &script).await.map(drop)
    }

    pub async fn print_diagnostics(&self) {
        if !self.stack.kubeconfig().exists() {
            return;
        }
        for arguments in [&["status"][..], &["logs", "local"]] {
            eprintln!(
                "{}",
                answer(self.keelson(arguments)).await.map_or_else(|error| error.to_string(), |answer| answer.text)
            );
        }
        for service in SERVICES {
            for container in self.stack.containers(service).await.unwrap_or_default() {
                eprintln!("-- {service}\n{}", docker::log_tail(&container).await);
            }
        }
    }
}

/// Runs a script in a node's container, to look at what Keelson did there.
pub async fn on_node(container: &str, script: &str) -> Result<String> {
    docker::command(["exec", container, "bash", "-euo", "pipefail", "-c", script]).text().await
}
