//! Sends steps to a host as one script, and reads what they report.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Display,
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use keelson_model::{Secret, job::Target, work::Subject};
use keelson_worker::Task;

use crate::{Host, Step, inputs::Inputs, scripts};

const DEADLINE: Duration = Duration::from_mins(20);
const QUERY_DEADLINE: Duration = Duration::from_mins(2);
const KEPT_LINES: usize = 200;
const QUOTED_LINES: usize = 4;

/// Steps in order, and the values that all of them can read. It reaches the host as one script.
pub struct Procedure {
    steps: Vec<Step>,
    inputs: Inputs,
    fenced: bool,
}

/// What the steps printed with `fact NAME VALUE`.
#[derive(Default)]
pub struct Facts(BTreeMap<String, String>);

impl Facts {
    pub fn get(&self, name: &str) -> Result<&str> {
        self.0.get(name).map(String::as_str).with_context(|| format!("the host did not report its {name}"))
    }

    pub fn parse<T: FromStr>(&self, name: &str) -> Result<T> {
        self.get(name)?.parse().ok().with_context(|| format!("cannot read what the host reported as its {name}"))
    }

    pub fn words(&self, name: &str) -> Result<Vec<String>> {
        Ok(self.get(name)?.split_whitespace().map(str::to_owned).collect())
    }
}

impl Procedure {
    /// For a host that the task holds. It takes the host's lock, and is refused under an old epoch.
    pub fn fenced(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect(), inputs: Inputs::new(), fenced: true }
    }

    /// As `fenced`, with the node's incarnation and role. `is_ours` then tells whether the host still belongs to it.
    pub fn on(target: &Target, steps: impl IntoIterator<Item = Step>) -> Self {
        Self::fenced(steps).with("INCARNATION", &target.incarnation).with("ROLE", target.role)
    }

    /// For a host that another task may hold, such as a control node that only serves as the gateway to the cluster.
    pub fn unfenced(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { fenced: false, ..Self::fenced(steps) }
    }

    pub fn with(self, name: &'static str, value: impl Display) -> Self {
        self.with_secret(name, &Secret::new(value.to_string()))
    }

    pub fn with_secret(mut self, name: &'static str, value: &Secret) -> Self {
        self.inputs.set_text(name, value.expose());
        self
    }

    /// The steps see a bash array.
    pub fn with_list(mut self, name: &'static str, items: impl IntoIterator<Item = impl Display>) -> Self {
        self.inputs.set_list(name, items);
        self
    }

    /// The steps and values in the clear, for tests that pin what a host gets.
    pub fn expose(&self) -> String {
        let steps = self.steps.iter().map(|step| format!("step: {}\n{}", step.verb, step.inputs.expose()));
        steps.chain([self.inputs.expose()]).collect()
    }

    fn script(&self, task: &Task) -> Result<String> {
        let mut inputs = self.inputs.clone();
        inputs.set_text("CLUSTER_ID", task.cluster_id.to_string());
        inputs.set_text("EPOCH", task.epoch.to_string());
        let mut script = format!("main() {{\n{}{}", inputs.to_shell()?, scripts!("prelude.sh", "cleanup.sh"));
        if self.fenced {
            script.push_str("echo ::step lock the host\n");
            script.push_str(scripts!("fence.sh", "upgrade_ledger.sh"));
        }
        for step in &self.steps {
            script.push_str(&step.to_shell()?);
        }
        script.push_str("}\nmain </dev/null 2>&1\n");
        Ok(script)
    }
}

fn fact_in(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("::fact ")?.split_once(' ')
}

impl Host {
    /// Runs a query for a command of the CLI, which has no task and takes no lock.
    pub async fn ask(&self, query: &Step) -> Result<Facts> {
        let script = format!("main() {{\n{}{}}}\nmain </dev/null 2>&1\n", scripts!("prelude.sh"), query.to_shell()?);
        let (mut facts, mut last_words) = (Facts::default(), String::new());
        let running = self.run_script(&script, |line| match fact_in(line) {
            Some((name, value)) => drop(facts.0.insert(name.to_owned(), value.to_owned())),
            None if line.trim().is_empty() => {}
            None => line.clone_into(&mut last_words),
        });
        let status = tokio::time::timeout(QUERY_DEADLINE, running).await.context("it took over two minutes").flatten();
        let status = status.with_context(|| format!("cannot {}", query.verb))?;
        ensure!(status == 0, "cannot {}: {last_words}", query.verb);
        Ok(facts)
    }

    /// Runs a procedure on behalf of `subject`, and reports its progress and output to the task.
    pub async fn run(&self, task: &Task, subject: &Subject, procedure: &Procedure) -> Result<Facts> {
        self.run_noting(task, subject, procedure, |_, _| {}).await
    }

    /// As `run`, and passes on each fact the moment that it is known.
    pub async fn run_noting(
        &self,
        task: &Task,
        subject: &Subject,
        procedure: &Procedure,
        on_fact: impl Fn(&str, &str),
    ) -> Result<Facts> {
        ensure!(!task.is_stopped(), "the task was stopped");
        let script = procedure.script(task)?;
        let (mut facts, mut verb) = (Facts::default(), String::from("start a root shell"));
        let (mut output, mut lines_of_step) = (VecDeque::new(), 0);
        let running = self.run_script(&script, |line| {
            if let Some((name, value)) = fact_in(line) {
                on_fact(name, value);
                facts.0.insert(name.to_owned(), value.to_owned());
            } else if let Some(next) = line.strip_prefix("::step ") {
                (verb, lines_of_step) = (next.to_owned(), 0);
            } else if line == "::act" {
                task.doing(subject, &verb);
                lines_of_step = 0;
                output.push_back(format!("==> {verb}"));
            } else if line == "::cause" {
                lines_of_step = 0;
            } else if !line.trim().is_empty() {
                lines_of_step += 1;
                output.push_back(line.to_owned());
            }
            output.drain(..output.len().saturating_sub(KEPT_LINES));
        });
        let status = tokio::time::timeout(DEADLINE, running).await.context("it took over 20 minutes").flatten();
        let output = output.make_contiguous();
        task.output(subject, &output.join("\n"));
        match status.with_context(|| format!("cannot {verb}"))? {
            0 => Ok(facts),
            status if lines_of_step == 0 => bail!("cannot {verb}: exit status {status}"),
            _ => bail!(
                "cannot {verb}: {}",
                output[output.len().saturating_sub(lines_of_step.min(QUOTED_LINES))..].join(" ")
            ),
        }
    }
}
