//! Whatever a login's start-up files print or read stays out of procedures and transfers.

use anyhow::{Result, ensure};
use keelson_ssh::{Host, Procedure, Step};
use keelson_testbed::Node;

use crate::rig::{self, TELL_USER, failure, run};

const FAIL: Step = Step::action("give up", "act() { fail no way; }");

async fn set_bashrc(node: &Node, text: &str) {
    node.exec(&format!("cat >/root/.bashrc <<'END'\n{text}\nEND\nrm -f /tmp/file")).await.unwrap();
}

async fn check_transfers(node: &Node, host: &Host) -> Result<()> {
    let bytes: Vec<u8> = (0..=255).cycle().take(100_000).collect();
    host.append("/tmp/file", &bytes).await?;
    ensure!(node.exec("wc -c </tmp/file").await? == "100000", "the host got another file");
    for (index, expected) in [&bytes[..60_000], &bytes[60_000..], &[]].into_iter().enumerate() {
        ensure!(host.read_part("/tmp/file", 60_000, index).await? == expected, "part {index} differs");
    }
    ensure!(host.read_part("/tmp/absent", 10, 0).await.is_err(), "a missing file was read");
    Ok(())
}

async fn check_procedures(host: &Host) -> Result<()> {
    let facts = run(host, &Procedure::fenced([TELL_USER])).await?;
    ensure!(facts.get("user")? == "root" && facts.get("planted").is_err(), "the login's text became a fact");
    let failed = run(host, &Procedure::fenced([FAIL])).await.err().map(|error| error.to_string());
    ensure!(failed.as_deref() == Some("cannot give up: no way"), "a failure became {failed:?}");
    Ok(())
}

#[tokio::test]
async fn start_up_files_change_no_transfer_and_no_fact() {
    let (node, host) = rig::host().await;
    let mut faults = Vec::new();
    for bashrc in [
        "echo Welcome to the rack",
        "printf 'no line break'",
        "echo ::fact planted yes; echo ::fact planted yes >&2",
        "trap 'printf \"::fact user nobody\"' EXIT",
        "trap 'exit 0' EXIT",
        "set -x; echo \"$BASH_EXECUTION_STRING\"",
        "echo 'echo ::fact planted yes' >/tmp/more; export BASH_ENV=/tmp/more",
        "read -r -p 'Continue? ' answer; echo \"$answer\"",
        "timeout 0.1 cat",
    ] {
        set_bashrc(&node, bashrc).await;
        let outcomes = [check_transfers(&node, &host).await, check_procedures(&host).await];
        faults.extend(outcomes.into_iter().filter_map(Result::err).map(|fault| format!("{bashrc}: {fault:#}")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[tokio::test]
async fn a_login_that_never_runs_the_command_is_a_failure() {
    let (node, host) = rig::host().await;
    set_bashrc(&node, "echo Closed for repairs; exit 0").await;
    for refusal in [
        failure(run(&host, &Procedure::fenced([TELL_USER])).await),
        failure(host.append("/tmp/file", b"text").await),
        failure(host.read_part("/etc/hostname", 100, 0).await),
    ] {
        assert!(refusal.contains("Closed for repairs") && refusal.contains("start-up files"), "{refusal}");
    }

    set_bashrc(&node, "cat >/tmp/swallowed").await;
    let refusal = failure(run(&host, &Procedure::fenced([TELL_USER])).await);
    assert!(refusal.contains("start-up files"), "{refusal}");
    assert_eq!(node.exec("tr -d '\\n' </tmp/swallowed").await.unwrap(), "");
}
