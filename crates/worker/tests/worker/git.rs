//! What git's failures tell of a repository.

use std::{fs, net::TcpListener, path::Path};

use keelson_model::{
    job::Repository,
    names::ManifestKey,
    work::{Step, Work},
};
use keelson_worker::{Task, git::Git};

#[tokio::test]
async fn a_failure_names_the_repository_without_the_login_in_its_url() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("git-{}", std::process::id()));
    fs::create_dir_all(&home).unwrap();
    let cluster = ManifestKey { namespace: "team".into(), name: "shop".into() }.cluster("prod");
    let (task, _reports) = Task::new(
        cluster,
        "prod-abc1234".into(),
        1,
        Work { step: Step::Poll, subjects: Default::default() },
        Default::default(),
    );
    let repository =
        Repository { url: format!("https://me:hunter2@{closed}/infra"), revision: "main".into(), login: None };

    let failure = Git::new(&task, &repository, None, &home).unwrap().resolve().await.unwrap_err().to_string();
    fs::remove_dir_all(home).unwrap();
    assert!(failure.contains(&format!("main of https://{closed}/infra")) && !failure.contains("hunter2"), "{failure}");
}
