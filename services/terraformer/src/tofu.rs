//! Runs the tofu program.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    process::Output,
    time::Duration,
};

use anyhow::{Context, Result};
use keelson_worker::{
    Deadlines,
    sandbox::{self, Grant, Sandbox},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::process::Command;

use crate::{
    Run,
    backend::Backend,
    diagnostics::{self, Diagnostic, Failure},
    environment, plugins,
    root::Root,
    saved_plan::{ResourceChange, SavedPlan, is_remote},
};

/// On SIGINT tofu saves its state. Killed, it forgets what it has made.
const TIME_TO_STOP: Duration = Duration::from_mins(5);
pub const NO_REFRESH: &str = "-refresh=false";
const TARGETS_FILE: &str = ".targets";
const STATE_FILE: &str = ".edited.tfstate";
const PLAN_FILE: &str = ".saved.tfplan";
/// What `plan -detailed-exitcode` exits with when there is something to do.
const HAS_CHANGES: i32 = 2;

pub struct Tofu<'a> {
    run: &'a Run<'a>,
    folder: Sandbox,
    environment: Vec<(&'static str, OsString)>,
    root: Root,
    _backend: Option<Backend>,
}

impl<'a> Tofu<'a> {
    /// Later roots must need no other provider than this one does.
    pub async fn start(run: &'a Run<'a>, root: Root) -> Result<Self> {
        Self::with_backend(run, root, Some(Backend::serve(&run.state, run.task).await?)).await
    }

    /// For a root that only looks something up.
    pub async fn start_stateless(run: &'a Run<'a>, root: Root) -> Result<Self> {
        Self::with_backend(run, root, None).await
    }

    async fn with_backend(run: &'a Run<'a>, root: Root, backend: Option<Backend>) -> Result<Self> {
        let tofu = Self::lay_out(run, root, backend)?;
        tofu.init().await?;
        Ok(tofu)
    }

    fn lay_out(run: &'a Run<'a>, root: Root, backend: Option<Backend>) -> Result<Self> {
        let folder = run.sandbox()?;
        let mut environment = environment::prepare(folder.path(), &run.passphrase);
        if let Some(backend) = &backend {
            fs::write(folder.path().join("backend.tf.json"), r#"{"terraform": {"backend": {"http": {}}}}"#)?;
            environment.push(("TF_HTTP_ADDRESS", backend.url.expose().into()));
        }
        root.write(folder.path())?;
        Ok(Self { run, folder, environment, root, _backend: backend })
    }

    /// A registry is asked only for what the cache lacks, since tofu would otherwise ask it every time.
    async fn init(&self) -> Result<()> {
        let (folder, settings) = (self.folder.path(), &self.run.terraformer.settings);
        self.announce("init");
        if plugins::offer_cache(folder, settings)? && (self.try_init().await? || self.fill_cache_and_init().await?) {
            return Ok(());
        }
        // Templates may use providers that they do not require.
        plugins::offer_source(folder, settings)?;
        self.execute("init", &["-no-color"]).await.map(drop)
    }

    async fn try_init(&self) -> Result<bool> {
        Ok(self.run_program("init", &["-no-color"]).await?.status.success())
    }

    /// Even `init` can run a template's code, so the one run that may write the cache has no template.
    async fn fill_cache_and_init(&self) -> Result<bool> {
        let settings = &self.run.terraformer.settings;
        let mut filler = Self::lay_out(self.run, self.root.requirements(), None)?;
        filler.folder.allow(Grant::Write, &settings.plugin_cache);
        plugins::offer_to_fill_cache(filler.folder.path(), settings)?;
        filler.execute("init", &["-no-color"]).await?;
        plugins::note_installed(filler.folder.path(), settings)?;
        self.try_init().await
    }

    pub fn load(&mut self, root: Root) -> Result<()> {
        Root::clear(self.folder.path())?;
        root.write(self.folder.path())?;
        self.root = root;
        Ok(())
    }

    /// Saves a plan, and returns whether it does anything.
    pub async fn plan(&self, options: &[String]) -> Result<bool> {
        self.announce("plan");
        // Or a plan that fails early would pass for the one before it.
        let _ = fs::remove_file(self.folder.path().join(PLAN_FILE));
        let mut arguments = vec!["-json", "-detailed-exitcode", "-out", PLAN_FILE];
        arguments.extend(options.iter().map(String::as_str));
        match self.execute("plan", &arguments).await.map_err(anyhow::Error::downcast::<Failure>) {
            Ok(planned) => Ok(planned.status.code() == Some(HAS_CHANGES)),
            Err(Ok(Failure { command, errors })) => {
                let plan = self.saved_plan().await.unwrap_or_default();
                let errors = errors.into_iter().flat_map(|error| plan.with_addresses(error)).collect();
                Err(Failure { command, errors }.into())
            }
            Err(Err(error)) => Err(error),
        }
    }

    /// As `plan`, but the resources that are set aside are neither read nor changed. `listing` has all resources.
    pub async fn plan_without(
        &self,
        listing: &SavedPlan,
        is_aside: impl Fn(&ResourceChange) -> bool,
        options: &[String],
    ) -> Result<bool> {
        self.plan_only(listing.targets_without(is_aside), options).await
    }

    pub async fn plan_only(&self, targets: BTreeSet<String>, options: &[String]) -> Result<bool> {
        let targets: String = targets.into_iter().map(|target| target + "\n").collect();
        sandbox::write(&self.folder.path().join(TARGETS_FILE), targets).context("cannot write tofu's targets")?;
        self.plan(&[options, &[format!("-target-file={TARGETS_FILE}")]].concat()).await
    }

    /// A plan that names every resource, and reads none.
    pub async fn listing(&self) -> Result<SavedPlan> {
        self.plan(&[NO_REFRESH.to_owned()]).await?;
        self.saved_plan().await
    }

    /// tofu saves a plan that has failed too, as far as it got.
    pub async fn saved_plan(&self) -> Result<SavedPlan> {
        anyhow::ensure!(self.folder.path().join(PLAN_FILE).exists(), "tofu saved no plan");
        self.read("show", &["-json", PLAN_FILE]).await
    }

    /// Applies the saved plan, and nothing else.
    pub async fn apply(&self) -> Result<()> {
        self.announce("apply");
        self.execute("apply", &["-json", PLAN_FILE]).await.map(drop)
    }

    pub async fn destroy(&self) -> Result<()> {
        if !self.has_resources().await? {
            return Ok(());
        }
        let has_changes = match self.plan(&["-destroy".to_owned()]).await {
            // A look-up of something that has since been deleted, such as the DNS zone, must not hold it up.
            Err(error) if error.is::<Failure>() => self.plan(&["-destroy", NO_REFRESH].map(String::from)).await?,
            planned => planned?,
        };
        self.confirm_account().await?;
        if has_changes { self.apply().await } else { Ok(()) }
    }

    pub async fn has_resources(&self) -> Result<bool> {
        Ok(self.addresses().await?.iter().any(|address| is_remote(address)))
    }

    /// After a plan. Another account's keys would find nothing, and so call everything deleted.
    pub async fn confirm_account(&self) -> Result<()> {
        let seen_with = self.run.state.notes().await.seen_with;
        if seen_with.is_some_and(|keys| keys != self.run.keys) && self.has_resources().await? {
            anyhow::ensure!(
                self.saved_plan().await?.finds_any(),
                "the provider's Secret has changed, and its keys find nothing that was made, so nothing was applied; \
                 put in keys of the same account"
            );
        }
        self.run.note_keys().await
    }

    pub async fn outputs(&self) -> Result<BTreeMap<String, Value>> {
        let outputs: BTreeMap<String, Value> = self.read("output", &["-json"]).await?;
        Ok(outputs.into_iter().map(|(name, mut output)| (name, output["value"].take())).collect())
    }

    /// Of all that the state has.
    pub async fn addresses(&self) -> Result<Vec<String>> {
        if self.run.state.read().await.is_none() {
            return Ok(Vec::new());
        }
        let listed = self.execute("state", &["list", "-no-color"]).await?;
        Ok(String::from_utf8_lossy(&listed.stdout).lines().map(str::to_owned).collect())
    }

    pub async fn import(&self, address: &str, id: &str) -> Result<()> {
        self.announce(&format!("import {address}"));
        self.execute("import", &["-no-color", "--", address, id]).await.map(drop)
    }

    pub async fn forget(&self, addresses: &[&str]) -> Result<()> {
        self.execute("state", &[&["rm", "-no-color"], addresses].concat()).await.map(drop)
    }

    pub async fn edit_state(&self, edit: impl FnOnce(&mut Value) -> Result<()>) -> Result<()> {
        let mut state: Value = self.read("state", &["pull"]).await?;
        let before = state.clone();
        edit(&mut state)?;
        if state == before {
            return Ok(());
        }
        state["serial"] = (state["serial"].as_u64().unwrap_or_default() + 1).into();
        self.push_state(&state).await
    }

    /// Stores a state that is not encrypted yet.
    pub async fn push_state(&self, state: &Value) -> Result<()> {
        let file = self.folder.path().join(STATE_FILE);
        sandbox::write(&file, state.to_string())?;
        self.execute("state", &["push", STATE_FILE]).await?;
        Ok(fs::remove_file(file)?)
    }

    fn announce(&self, command: &str) {
        self.run.task.doing(&self.run.subject, &format!("tofu {command}"));
    }

    async fn read<T: DeserializeOwned>(&self, command: &'static str, arguments: &[&str]) -> Result<T> {
        serde_json::from_slice(&self.execute(command, arguments).await?.stdout)
            .with_context(|| format!("cannot read the answer of tofu {command}"))
    }

    async fn run_program(&self, command: &'static str, arguments: &[&str]) -> Result<Output> {
        let mut tofu = Command::new(&self.run.terraformer.tofu);
        tofu.arg(command).args(has_events(command).then(|| format!("-parallelism={}", self.run.parallelism)));
        tofu.args(arguments).current_dir(self.folder.path()).envs(self.environment.iter().cloned());
        tofu.envs(self.root.credentials.iter().map(|(key, value)| (format!("TF_VAR_{key}"), value.expose())));
        let deadlines = Deadlines { to_finish: self.run.time_limit, to_stop: TIME_TO_STOP };
        self.run.task.run_program(&self.folder, &mut tofu, deadlines).await
    }

    async fn execute(&self, command: &'static str, arguments: &[&str]) -> Result<Output> {
        let (Run { task, subject, .. }, has_events) = (self.run, has_events(command));
        let output = self.run_program(command, arguments).await?;
        let succeeded = output.status.success() || (command == "plan" && output.status.code() == Some(HAS_CHANGES));
        let complaints = String::from_utf8_lossy(&output.stderr);
        // Other answers hold every value in the clear, so they are never passed on.
        let (log, mut errors) = if has_events {
            diagnostics::read_events(&String::from_utf8_lossy(&output.stdout))
        } else {
            Default::default()
        };
        if has_events || !succeeded {
            task.output(subject, &format!("==> tofu {command}\n{log}{complaints}"));
        }
        if succeeded {
            return Ok(output);
        }
        errors.extend(Diagnostic::in_text(&complaints));
        anyhow::ensure!(!errors.is_empty() && !task.is_stopped(), "tofu {command} did not finish: {}", output.status);
        Err(Failure { command, errors }.into())
    }
}

fn has_events(command: &str) -> bool {
    matches!(command, "plan" | "apply")
}
