//! An on-call engineer watches a real cluster grow and lose a node: in the console, and with the commands.

mod browser;

use std::{
    fs,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use keelson_local_stack::Process;
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use self::browser::{Browser, ENTER, TAB};
use crate::{
    checks::{contains, eventually, hold_on_failure, same, step},
    cluster::Node,
    installation::{Installation, answer},
    manifest::{EXAMPLE, Manifest},
    progress::follow,
};

const MARKUP: &str = "<img src=x onerror=alert(1)>";
const FLEET: usize = 1000;

pub async fn run(keelson: &Installation) -> Result<()> {
    // The node that is cut off must not be replaced meanwhile.
    fs::write(keelson.folder.path().join(".env"), "MANAGER_TIME_FOR_NODE_DELETION=5\n")?;
    let (browser, _) = tokio::try_join!(Browser::start(), keelson.up(Some(EXAMPLE)))?;
    let console = Background::start(keelson, &["ui"])?;
    let url = eventually("the console prints its address", async || console.printed(&["http://127.0.0.1:"])).await?;
    let watch = Watch { keelson, browser, url: url.trim().to_owned() };
    hold_on_failure(watch.play(console).await).await
}

/// A command that runs until it is dropped.
struct Background {
    output: tempfile::NamedTempFile,
    _child: Child,
}

impl Background {
    fn start(keelson: &Installation, arguments: &[&str]) -> Result<Self> {
        let (output, mut command) = (tempfile::NamedTempFile::new()?, Command::new(&keelson.program));
        command.args(arguments).env("KUBECONFIG", keelson.stack.kubeconfig()).kill_on_drop(true);
        Ok(Self { _child: command.stdin(Stdio::null()).stdout(output.reopen()?).spawn()?, output })
    }

    fn printed(&self, words: &[&str]) -> Result<String> {
        let text = fs::read_to_string(&self.output)?;
        contains(&text, words).map(|()| text)
    }
}

struct Watch<'a> {
    keelson: &'a Installation,
    browser: Browser,
    url: String,
}

impl Watch<'_> {
    async fn play(&self, console: Background) -> Result<()> {
        let [_, worker, _] = self.keelson.cluster().await?.ready_nodes().await?;
        self.look_at_rest().await?;
        self.find_the_cluster().await?;
        self.grow(&worker).await?;
        self.cut_off(&worker).await?;
        self.look_at_a_fleet().await?;
        self.browser.check_log().await?;

        step("without its token it shows nothing, and a page says when the console has ended");
        for url in [format!("{}0/", self.url.trim_end_matches('/')), self.url[..self.url.len() - 33].to_owned()] {
            self.browser.open(&url).await?;
            self.browser.shows("body", &["Open the whole address"]).await?;
        }
        self.browser.open(&self.url).await?;
        drop(console);
        self.browser.shows(".banner:not([hidden])", &["The console does not answer"]).await
    }

    async fn expect(&self, arguments: &[&str], code: i32, words: &[&str]) -> Result<()> {
        let said = answer(self.keelson.keelson(arguments)).await?;
        contains(&said.text.split_whitespace().collect::<Vec<_>>().join(" "), words)?;
        same(&format!("the exit code after\n{}", said.text), said.code, Some(code))
    }

    async fn look_at_rest(&self) -> Result<()> {
        let keelson = self.keelson;
        step("status, kubectl, doctor and the metrics call it healthy, and the support archive has no secret");
        keelson.keelson(&["etcd", "snapshot", "local"]).text().await?;
        self.expect(&["status", "-A", "--exit-code"], 0, &["claudie/local local v1.", "3/3 Ready", "364d"]).await?;
        contains(&keelson.kubectl(&["get", "im"]).text().await?, &["VERSION", "v1.", "3/3"])?;
        let areas = ["ok hosts 3 answer", "ok mesh 3 nodes", "ok etcd 1 of 1", "ok certificates", "ok snapshots"];
        self.expect(&["doctor", "local", "--archive=support.tar.gz"], 0, &areas).await?;
        let unpack = Process::new("tar").args(["-xzOf", "support.tar.gz"]).current_dir(keelson.folder.path());
        let (archive, kubeconfig) = (unpack.text().await?, keelson.output("kubeconfig").await?);
        contains(&archive, &["has_quorum", "kubeadm join"])?;
        let key = kubeconfig.split("client-key-data:").nth(1).and_then(|rest| rest.split_whitespace().next());
        ensure!(
            !archive.contains("PRIVATE KEY") && !archive.contains(key.context("it has no key")?),
            "the archive has a key"
        );
        let series =
            [r#"health="Ready",manifest="claudie/local"} 1"#, "keelson_cluster_snapshot_age_seconds{cluster=\"local-"];
        eventually("the metrics name it", async || contains(&keelson.metrics("manager").await?, &series)).await
    }

    async fn find_the_cluster(&self) -> Result<()> {
        let (keelson, browser) = (self.keelson, &self.browser);
        step("the keyboard alone leads from the fleet to the cluster, where a Bundle's failure stays text");
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "broken"}, "data": {MARKUP: ""}});
        for (name, inline) in [
            ("broken", object),
            ("team", json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}})),
        ] {
            let spec = json!({"clusterSelector": {}, "source": {"inline": inline.to_string()}});
            keelson.apply(&json!({"apiVersion": "keelson.io/v1alpha1", "kind": "Bundle", "metadata": {"name": name}, "spec": spec})).await?;
        }
        browser.open(&self.url).await?;
        browser.press("/nothing").await?;
        browser.shows("#rows", &["No cluster matches"]).await?;
        browser.press(&format!("{}loc", "\u{e003}".repeat(7))).await?;
        browser.shows("#rows", &["claudie/local", "3/3"]).await?;
        browser.press(&format!("{TAB}{ENTER}")).await?;
        browser.shows("#picture", &["WireGuard mesh 10.77.0.0", "docker", "control", "10.77.0.3"]).await?;
        browser.shows("#bundles", &["team Ready", "broken Failed", MARKUP]).await?;
        same("the images in the page", browser.evaluate("document.images.length").await?, json!(0))?;
        self.expect(&["status", "--exit-code"], 3, &["bundle claudie/broken"]).await?;
        let counts_it = async || {
            let metrics = keelson.metrics("manager").await?;
            same(
                "the series",
                metrics
                    .lines()
                    .any(|line| line.starts_with("keelson_cluster_failing_bundles{") && line.ends_with(" 1")),
                true,
            )
        };
        eventually("the metrics count the Bundle", counts_it).await?;
        keelson.kubectl(&["delete", "bundle/broken"]).text().await.map(drop)
    }

    async fn grow(&self, old: &Node) -> Result<()> {
        let (keelson, browser) = (self.keelson, &self.browser);
        step("a node is added, and the page and the logs follow it");
        browser.evaluate("document.querySelector('summary').focus()").await?;
        browser.press(ENTER).await?;
        let focus = "[document.activeElement.id, document.querySelector('details[open] summary')?.id]";
        let (before, logs) =
            (browser.evaluate(focus).await?, Background::start(keelson, &["logs", "local", "--follow"])?);
        keelson.apply(&Manifest::example()?.0.with_workers(3).0).await?;
        keelson.kubectl(&["wait", "im/local", "--for=condition=Reconciling"]).text().await?;
        browser.shows("#timeline", &["under way", "running"]).await?;
        browser.shows(".node.pending", &["10.77.0.4"]).await?;
        browser.save_screenshot("growing").await?;
        browser.shows("#summary", &["Ready", "4/4"]).await?;
        browser.shows("#timeline", &["The last change took", "join"]).await?;
        same("the focus, and the log that is open", browser.evaluate(focus).await?, before)?;
        let added = format!("{}3", old.name().trim_end_matches('1'));
        eventually("the logs have followed", async || {
            logs.printed(&[&format!("{added} > "), &format!("join {added}")])
        })
        .await?;
        let of_one = keelson.keelson(&["logs", "local", "--node", &added]).text().await?;
        ensure!(
            of_one.contains(&format!("join {added}")) && !of_one.contains(&format!("{} |", old.name())),
            "its logs are\n{of_one}"
        );
        keelson.refuses(&["logs", "local", "--node=typo"], "has no node typo").await
    }

    async fn cut_off(&self, node: &Node) -> Result<()> {
        let (keelson, browser) = (self.keelson, &self.browser);
        step("a node is cut off, which the picture, the doctor and the exit code show");
        keelson.set_cut_off(node, true).await?;
        self.expect(
            &["doctor", "local"],
            3,
            &[&format!("failed hosts {}", node.name()), &format!("failed mesh {} does not answer", node.name())],
        )
        .await?;
        browser.shows(".node.broken", &[node.name(), "NotReady", "no contact"]).await?;
        browser.shows("#waits", &[node.name()]).await?;
        self.expect(&["status", "-A", "--exit-code"], 3, &["3/4", "NotReady"]).await?;
        browser.evaluate("(document.querySelector('details[open]')?.removeAttribute('open'), document.activeElement.blur(), scrollTo(0, 0))").await?;
        let mut colours = Vec::new();
        for scheme in ["dark", "light"] {
            browser.set_scheme(scheme).await?;
            colours.push(browser.evaluate("getComputedStyle(document.body).backgroundColor").await?);
            browser.save_screenshot(scheme).await?;
        }
        ensure!(colours[0] != colours[1], "both schemes have the background {}", colours[0]);
        keelson.set_cut_off(node, false).await?;
        follow(keelson, |cluster| cluster["state"] == "DONE").await?;
        browser.shows("#summary", &["Ready", "4/4"]).await?;
        same("the broken links", browser.evaluate("document.querySelectorAll('.broken').length").await?, json!(0))
    }

    /// With the operator stopped, manifests keep the copies of the real status that they are given here.
    async fn look_at_a_fleet(&self) -> Result<()> {
        let (keelson, browser) = (self.keelson, &self.browser);
        step("among a thousand clusters, the one that fails comes first");
        keelson.kubectl(&["delete", "validatingwebhookconfigurations", "--all"]).text().await?;
        keelson.stack.compose().await?.args(["stop", "operator"]).text().await?;
        let (api, real) = (keelson_crds::manifests(&keelson.client().await?, Some("claudie")), keelson.status().await?);
        let add = async |number: usize| {
            let (name, mut status) = (format!("copy-{number:04}"), real.clone());
            let object =
                json!({"apiVersion": "claudie.io/v1beta1", "kind": "InputManifest", "metadata": {"name": name}});
            let made = api.create(&Default::default(), &serde_json::from_value(object)?).await?;
            same("the status that keeps Flux waiting", &made.data["status"], &json!({"observedGeneration": -1}))?;
            status["observedGeneration"] = json!(1);
            status["clusters"]["local"]["health"] = json!(if number == 777 { "Failing" } else { "Ready" });
            api.patch_status(&name, &PatchParams::default(), &Patch::<Value>::Merge(json!({"status": status}))).await?;
            anyhow::Ok(())
        };
        futures::stream::iter(1..FLEET).map(add).buffer_unordered(8).try_collect::<()>().await?;
        browser.open(&self.url).await?;
        browser.shows("#counts", &["1 Failing", "999 Ready"]).await?;
        browser.shows("tbody tr:first-child", &["copy-0777"]).await?;
        let mut slowest = Duration::ZERO;
        for page in 1..=10 {
            let started = Instant::now();
            browser.open(&format!("{}?page={page}", self.url)).await?;
            slowest = slowest.max(started.elapsed());
        }
        eprintln!("      the slowest of its ten pages loaded in {slowest:.2?}");
        browser.open(&self.url).await?;
        browser.save_screenshot("fleet").await?;
        browser.press("/copy-0123").await?;
        eventually("the filter leaves one row", async || {
            same("the rows", browser.evaluate("document.querySelectorAll('tbody tr').length").await?, json!(1))
        })
        .await?;
        api.delete_collection(&Default::default(), &ListParams::default().fields("metadata.name!=local")).await?;
        keelson.stack.compose().await?.args(["start", "operator"]).text().await.map(drop)
    }
}
