//! A slip in a manifest, or the deletion of its namespace or its CRD, destroys nothing.

use anyhow::{Context, Result, ensure};
use keelson_local_stack::docker;
use serde_json::{Value, json};

use crate::{
    checks::{contains, eventually, same, step},
    installation::{Installation, answer},
    manifest::Manifest,
};

const CRDS: [&str; 2] = ["crd/inputmanifests.claudie.io", "crd/bundles.keelson.io"];
const OBJECTS: [&str; 2] = ["inputmanifest/local", "bundle/greeting"];

struct Rig<'a> {
    keelson: &'a Installation,
    manifest: Manifest,
    engine: Value,
    /// The key of the annotation that lets the cluster be destroyed.
    consent: String,
    machines: String,
    /// The uid of the object that the Bundle has put into the cluster.
    greeting: String,
}

pub async fn run(keelson: &Installation) -> Result<()> {
    let (manifest, engine) = Manifest::example()?;
    let manifest = manifest.with_workers(0);
    let mut rig =
        Rig { keelson, manifest, engine, consent: String::new(), machines: String::new(), greeting: String::new() };
    rig.install().await?;
    let id = keelson.status().await?["clusters"]["local"]["id"].as_str().context("it has no id")?.to_owned();
    rig.consent = format!("destroy.keelson.io/{id}");
    (rig.machines, rig.greeting) = (keelson.machine_ids().await?, rig.greeting().await?);

    rig.refuse_slips().await?;
    step("the dry run of a deletion says what it would destroy");
    let dry_run = answer(keelson.kubectl(&["delete", "--dry-run=server", OBJECTS[0]])).await?;
    contains(
        &dry_run.text,
        &[&format!("Warning: deleting the manifest destroys cluster local ({id}) with its 1 node")],
    )?;
    rig.hold_without_the_webhook().await?;
    rig.outlive_the_crds().await?;
    rig.outlive_the_namespace().await?;

    step("an update that carries the consent destroys the cluster");
    let mut dropped = rig.manifest.clone();
    dropped.0["spec"]["kubernetes"]["clusters"] = json!([]);
    dropped.0["metadata"]["annotations"] = json!({&rig.consent: "true"});
    keelson.apply(&dropped.0).await?;
    eventually("the cluster is gone", async || {
        same("the clusters", &keelson.status().await?["clusters"], &Value::Null)
    })
    .await?;
    same("the containers", keelson.node_containers().await?.len(), 0)
}

impl Rig<'_> {
    /// Also brings back the CRDs, the namespace and the webhook.
    async fn install(&self) -> Result<()> {
        let objects = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "greeting"}});
        let spec = json!({"source": {"inline": objects.to_string()}, "clusterSelector": {}, "namespace": "default"});
        let bundle = json!({"apiVersion": "keelson.io/v1alpha1", "kind": "Bundle", "metadata": {"name": "greeting"}, "spec": spec});
        self.keelson.up(None).await?;
        self.keelson.apply(&self.engine).await?;
        self.keelson.apply_and_wait(&self.manifest).await?;
        self.keelson.apply(&bundle).await?;
        self.keelson.kubectl(&["wait", "--for=condition=Ready", OBJECTS[1], "--timeout=5m"]).text().await.map(drop)
    }

    async fn greeting(&self) -> Result<String> {
        self.keelson.cluster().await?.run(&["get", "configmap/greeting", "-o=jsonpath={.metadata.uid}"]).await
    }

    async fn check_untouched(&self) -> Result<()> {
        same("the machines", self.keelson.machine_ids().await?, &*self.machines)?;
        same("the Bundle's object", self.greeting().await?, &*self.greeting)
    }

    fn renamed(&self) -> Manifest {
        let mut renamed = self.manifest.clone();
        renamed.cluster()["name"] = json!("other");
        renamed
    }

    async fn refuse_slips(&self) -> Result<()> {
        step("the webhook refuses a file that was cut off and a renamed cluster, and the plan shows the hold");
        let (keelson, quoted) = (self.keelson, format!("`{}: \"true\"`", self.consent));
        let mut cut_off = self.manifest.clone();
        cut_off.0["spec"].as_object_mut().context("a spec is a map")?.remove("kubernetes");
        for slip in [cut_off, self.renamed()] {
            let applied = answer(keelson.kubectl(&["apply", "-f", "-"]).input(slip.0.to_string())).await?;
            contains(&applied.text, &["denied the request", &quoted])?;
            let plan = answer(keelson.keelson(&["plan", "-f", "-"]).input(slip.0.to_string())).await?;
            contains(&plan.text, &["! held: this update would destroy cluster local", &quoted])?;
        }

        step("a consent cannot be given ahead of its update");
        let ahead = answer(keelson.kubectl(&["annotate", OBJECTS[0], &format!("{}=true", self.consent)])).await?;
        contains(&ahead.text, &["denied the request", "would be void"])
    }

    async fn hold_without_the_webhook(&self) -> Result<()> {
        step("without the webhook the manager holds the whole update, and a revert ends the hold");
        let keelson = self.keelson;
        keelson.kubectl(&["delete", "validatingwebhookconfiguration/claudie-webhook"]).text().await?;
        eventually("the webhook is gone", async || keelson.apply(&self.renamed().0).await).await?;
        keelson.await_reason("DestructionHeld", &[&self.consent]).await?;
        eventually("an event says so", async || {
            contains(&keelson.events().await?, &["Warning DestructionHeld", &self.consent])
        })
        .await?;
        same("the clusters", keelson.status().await?["clusters"].as_object().map(|all| all.len()), Some(1))?;
        keelson.apply_and_wait(&self.manifest).await?;
        self.check_untouched().await
    }

    async fn outlive_the_crds(&self) -> Result<()> {
        step("deleting the CRDs while the operator is down destroys and withdraws nothing");
        let keelson = self.keelson;
        let operator = keelson.stack.container("operator").await?;
        docker::command(["stop", &operator]).text().await?;
        keelson.kubectl(&["delete", "--wait=false"]).args(CRDS).text().await?;
        for object in OBJECTS {
            eventually("Kubernetes deletes the objects", async || {
                ensure!(keelson.get(&[object]).await?["metadata"]["deletionTimestamp"].is_string(), "{object} stays");
                Ok(())
            })
            .await?;
        }
        docker::command(["start", &operator]).text().await?;
        self.let_go("deleted along with the CRD").await?;

        step("the manual's way back brings them under the same cluster");
        keelson.kubectl(&["wait", "--for=delete", "--timeout=3m"]).args(CRDS).text().await?;
        self.install().await?;
        self.check_untouched().await
    }

    /// The stack has no namespace controller, so this does its work.
    async fn outlive_the_namespace(&self) -> Result<()> {
        step("nor does deleting the namespace, though it is Keelson's own, and the way back is the same");
        let keelson = self.keelson;
        keelson.kubectl(&["delete", "namespace/claudie", "--wait=false"]).text().await?;
        let kinds = "secrets,configmaps,inputmanifests,bundles,rolebindings,roles";
        let deleted = answer(keelson.kubectl(&["delete", kinds, "--all", "--wait=false"])).await?;
        contains(&deleted.text, &["Warning: the manifest's clusters are kept"])?;
        self.let_go("deleted along with namespace claudie").await?;

        let mut namespace = keelson.get(&["namespace/claudie"]).await?;
        namespace["spec"]["finalizers"] = json!([]);
        let finalize = keelson.kubectl(&["replace", "--raw=/api/v1/namespaces/claudie/finalize", "-f", "-"]);
        finalize.input(namespace.to_string()).text().await?;
        self.install().await?;
        self.check_untouched().await
    }

    /// Waits until each object's status names the cause, and runs the command that it quotes.
    async fn let_go(&self, cause: &str) -> Result<()> {
        for object in OBJECTS {
            let message = eventually(&format!("the status of {object} names the cause"), async || {
                let conditions = self.keelson.get(&[object]).await?["status"]["conditions"].take();
                let message = conditions[0]["message"].as_str().unwrap_or_default().to_owned();
                contains(&message, &[cause]).map(|()| message)
            })
            .await?;
            let command = message.split('`').nth(1).context("it quotes no command")?.replace('\'', "");
            self.keelson.kubectl(&Vec::from_iter(command.split(' ').skip(1))).text().await?;
        }
        Ok(())
    }
}
