//! One more worker for a cluster of 12 nodes, and for one of 3.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;

use super::{
    ROUNDS,
    figure::{Figure, Series},
};
use crate::{
    installation::{Installation, on_node},
    manifest::Manifest,
};

const SIZES: [usize; 2] = [12, 3];
/// sshd runs this file before each command.
const COUNT_COMMANDS: &str = "echo 'echo >>/run/commands' >/etc/ssh/sshrc; : >/run/commands";
/// A restart changes a process's id.
const LIST_PROCESSES: &str = "pgrep '^(containerd|kube|etcd|coredns|haproxy|wireguard-go)'";

pub async fn run(keelson: &Installation) -> Result<Vec<Figure>> {
    let (manifest, secret) = Manifest::example()?;
    keelson_testbed::node_image().await?;
    keelson.up(None).await?;
    keelson.apply(&secret).await?;
    let mut times = SIZES.map(|nodes| Series::new(format!("adding to {nodes} nodes"), "s"));
    let mut commands = Series::new("the busiest existing host", "commands");
    let mut restarts = Series::new("existing hosts", "restarts");
    for _ in 0..ROUNDS {
        for (nodes, times) in SIZES.into_iter().zip(&mut times).rev() {
            keelson.apply_and_wait(&manifest.clone().with_workers(nodes - 1)).await?;
            // As in a cluster at rest, no connection is left from the last change.
            let rested = tokio::time::sleep(keelson_ssh::REUSED_FOR);
            let everywhere = "--for=condition=Ready pods --all --all-namespaces --timeout=5m";
            keelson.cluster().await?.kubectl(&["wait"]).args(everywhere.split(' ')).text().await?;
            rested.await;
            let hosts = keelson.node_containers().await?;
            let on_each = |script| try_join_all(hosts.iter().map(move |host| on_node(host, script)));
            on_each(COUNT_COMMANDS).await?;
            let before = on_each(LIST_PROCESSES).await?;

            let started = Instant::now();
            keelson.apply_and_wait(&manifest.clone().with_workers(nodes)).await?;
            times.add_aloud(started.elapsed().as_secs_f64());

            eprintln!("{}", keelson.keelson(&["status", "--timeline=local"]).text().await?);
            let counts = on_each("wc -l </run/commands").await?;
            let counts = counts.iter().map(|count| count.parse()).collect::<Result<Vec<u32>, _>>()?;
            ensure!(!counts.contains(&0), "a host counted no command, not even the one for its new peer");
            commands.add_aloud(counts.into_iter().max().context("there is no host")?.into());
            let after = on_each(LIST_PROCESSES).await?;
            let ended = |(before, after): (&String, &String)| {
                before.lines().filter(|id| !after.lines().any(|other| other == *id)).count()
            };
            restarts.add(before.iter().zip(&after).map(ended).sum::<usize>() as f64);
        }
    }
    let [large, small] = times;
    Ok(vec![
        Figure::never_above(&commands, 1.0),
        Figure::never_above(&restarts, 0.0),
        Figure::at_most_times(&large, 1.3, &small),
    ])
}
