//! What steps get, when they act, and how they fail.

use keelson_model::{report::Report, work::Subject};
use keelson_ssh::{Procedure, Record, Step};

use crate::rig::{self, failure, run, task};

const COUNT: Step = Step::action("count", r#"act() { echo "$EPOCH" >>/tmp/runs; }"#);

#[tokio::test]
async fn values_arrive_as_text() {
    const WRITE: Step = Step::action("write", r#"act() { printf '[%s]' "$TEXT" >/tmp/text; }"#);
    let (node, host) = rig::host().await;
    let write = async |text: &str| run(&host, &Procedure::fenced([WRITE]).with("TEXT", text)).await;

    for text in [
        "it's \"quoted\" \\ and \\n",
        "$(touch /tmp/ran) `touch /tmp/ran` ${HOME} $HOME",
        "'; touch /tmp/ran; '",
        "one\n}\ntouch /tmp/ran\n\n",
        "~ * !! {a,b} # \t\r é",
        "",
    ] {
        write(text).await.unwrap();
        assert_eq!(node.exec("cat /tmp/text; test ! -e /tmp/ran").await.unwrap(), format!("[{text}]"));
    }
    assert!(failure(write("a\0b").await).starts_with("TEXT holds a NUL byte"));
}

#[tokio::test]
async fn records_arrive_as_text_in_their_own_step_and_not_in_the_environment() {
    const WRITE: Step = Step::action(
        "write",
        r#"show() { printf '[%s|%s]' "$KEY" "$TEXT"; printenv TEXT || true; }; act() { each_pair show >>/tmp/text; }"#,
    );
    let (node, host) = rig::host().await;
    let text = "it's $(touch /tmp/ran) * \n}\n\"$@\"";
    let pairs = [("a", text), ("", "")].map(|(key, text)| Record::default().with("KEY", key).with("TEXT", text));
    let steps = [WRITE.with_records("each_pair", pairs), WRITE.with_records("each_pair", [])];
    run(&host, &Procedure::fenced(steps)).await.unwrap();
    assert_eq!(node.exec("cat /tmp/text; test ! -e /tmp/ran").await.unwrap(), format!("[a|{text}][|]"));
}

#[tokio::test]
async fn an_action_that_misses_its_goal_and_a_query_that_breaks_off_both_fail() {
    const IN_VAIN: Step = Step::checked("make it", "is_done() { [[ -e /tmp/made ]]; }; act() { touch /tmp/other; }");
    const BROKEN: Step = Step::query("read it", "query() { cat /tmp/absent; fact read yes; }");
    let (_node, host) = rig::host().await;
    let in_vain = failure(run(&host, &Procedure::fenced([IN_VAIN])).await);
    assert!(in_vain.starts_with("cannot make it: the step ran without an error, but its check"), "{in_vain}");
    let broken = failure(run(&host, &Procedure::fenced([BROKEN])).await);
    assert!(broken.starts_with("cannot read it: cat: /tmp/absent"), "{broken}");
}

#[tokio::test]
async fn an_old_epoch_is_refused_before_any_step() {
    let (node, host) = rig::host().await;
    let fenced = Procedure::fenced([COUNT]);
    let run_as =
        async |cluster, epoch, procedure| host.run(&task(cluster, epoch).0, &Subject::Cluster, procedure).await;

    run_as("prod", 10, &fenced).await.unwrap();
    assert_eq!(
        failure(run_as("prod", 9, &fenced).await),
        "cannot lock the host: a newer task (epoch 10) has taken this host over from epoch 9"
    );
    run_as("prod", 10, &fenced).await.unwrap();
    // Epochs count within a cluster, and a gateway serves tasks of any age.
    run_as("successor", 1, &fenced).await.unwrap();
    let unfenced = Procedure::unfenced([COUNT]);
    run_as("prod", 2, &unfenced).await.unwrap();

    assert_eq!(node.exec("xargs </tmp/runs").await.unwrap(), "10 10 1 2");
}

#[tokio::test]
async fn a_step_whose_check_passes_does_not_act() {
    const CONFIGURE: Step = Step::checked(
        "configure",
        r#"is_done() { has_content /etc/sample/file "$TEXT"; }
                   act() { put_file /etc/sample/file 600 "$TEXT"; echo "$TEXT" >>/tmp/runs; }"#,
    );
    let (node, host) = rig::host().await;

    for (text, acts) in [("one", true), ("one", false), ("two", true)] {
        let (task, mut reports) = task("prod", 1);
        host.run(&task, &Subject::Cluster, &Procedure::fenced([CONFIGURE]).with("TEXT", text)).await.unwrap();
        assert_eq!(reports.try_recv().ok(), acts.then(|| Report::Output(Subject::Cluster, "==> configure".into())));
    }
    assert_eq!(node.exec("xargs </tmp/runs").await.unwrap(), "one two");
}

#[tokio::test]
async fn a_failure_names_its_step_and_last_lines_and_ends_the_procedure() {
    const CHAT: Step = Step::action("chat", "act() { echo earlier; }");
    const MUMBLE: Step = Step::action("mumble", "act() { printf 'no line break'; }");
    const LOUD: Step = Step::action("install it", "act() { seq 50; echo disk full >&2; false; touch /tmp/runs; }");
    const QUIET: Step = Step::checked("start it", "is_done() { printf inactive; false; }; act() { exit 3; }");
    const MUTE: Step = Step::action("stop it", "act() { exit 3; }");
    let (node, host) = rig::host().await;

    for (steps, expected) in [
        ([CHAT, LOUD, COUNT], "cannot install it: 48 49 50 disk full"),
        ([CHAT, MUTE, COUNT], "cannot stop it: exit status 3"),
        ([MUMBLE, MUTE, COUNT], "cannot stop it: exit status 3"),
        ([CHAT, QUIET, COUNT], "cannot start it: exit status 3"),
    ] {
        assert_eq!(failure(run(&host, &Procedure::fenced(steps)).await), expected);
    }
    node.exec("test ! -e /tmp/runs").await.unwrap();
}

#[tokio::test]
async fn a_file_gets_its_mode_also_over_the_remains_of_a_cut_write() {
    const PUT: Step = Step::action(
        "put files",
        r#"act() {
          install -D -m 666 /dev/null /run/modes/600.keelson-new
          for mode in 600 644 700 755; do put_file /run/modes/$mode $mode text; done
          fact modes "$(stat --printf '%a ' /run/modes/*)$(umask)"
        }"#,
    );
    let (_node, host) = rig::host().await;
    let facts = run(&host, &Procedure::fenced([PUT])).await.unwrap();
    assert_eq!(facts.get("modes").unwrap(), "600 644 700 755 0022");
}
