//! Defaults, and values that are taken.

use std::{fmt::Debug, time::Duration};

use keelson_settings::{Ansibler, KubeEleven, Kuber, Manager, Operator, Settings, Terraformer};

use crate::SEALING_KEY;

#[test]
fn the_defaults_are_those_of_claudie() {
    let manager = Manager::from_pairs(&[SEALING_KEY]).unwrap();
    assert_eq!((manager.telemetry.grpc_port, manager.telemetry.metrics_port), (50055, 9090));
    assert_eq!(manager.database_url.expose(), "mongodb://localhost:27017");
    assert_eq!((&*manager.queue.url, &*manager.queue.stream), ("nats://127.0.0.1:4222", "claudie-internal"));
    assert_eq!(manager.refresh, Duration::from_secs(2000));

    let terraformer = Terraformer::from_pairs(&[]).unwrap();
    assert_eq!((terraformer.bucket.url, &*terraformer.bucket.name), (None, "claudie-tf-state-files"));
    assert_eq!((terraformer.worker.slots, terraformer.parallelism), (8, 40));
    assert_eq!(terraformer.worker.manager_url, "http://localhost:50055");
    assert!(!manager.docker_provider && !terraformer.docker_provider);

    let (ansibler, kuber) = (Ansibler::from_pairs(&[]).unwrap(), Kuber::from_pairs(&[]).unwrap());
    let kube_eleven = KubeEleven::from_pairs(&[]).unwrap();
    assert_eq!((ansibler.worker.slots, ansibler.forks, kube_eleven.worker.slots), (8, 32, 7));
    assert_eq!((kuber.nodes_at_once, kuber.calls_at_once), (30, 90));
    assert_eq!(kube_eleven.worker.telemetry.readiness_name, "kube-eleven-readiness");
    let workers = [terraformer.worker, ansibler.worker, kube_eleven.worker, kuber.worker];
    assert_eq!(workers.map(|worker| worker.telemetry.grpc_port), [50052, 50053, 50054, 50057]);
    assert_eq!(Operator::from_pairs(&[]).unwrap().telemetry.grpc_port, 50058);
}

#[test]
fn an_empty_variable_and_its_listed_default_both_mean_the_default() {
    fn check<S: Settings + Debug>() {
        let read = |pairs: &[(&str, &str)]| format!("{:?}", S::from_pairs(&[pairs, &[SEALING_KEY]].concat()).unwrap());
        for variable in S::variables() {
            for value in ["", &variable.default] {
                assert_eq!(read(&[(&variable.name, value)]), read(&[]), "{}={value}", variable.name);
            }
        }
    }
    check::<Operator>();
    check::<Manager>();
    check::<Terraformer>();
    check::<Ansibler>();
    check::<KubeEleven>();
    check::<Kuber>();
}

#[test]
fn an_older_name_counts_unless_the_newer_one_is_set() {
    for (newer, expected) in [("", 3), ("5", 5)] {
        let pairs = [
            ("TERRAFORMER_CONCURRENT_CLUSTERS", "3"),
            ("TERRAFORMER_CONCURRENT_PROCESSES", newer),
            ("KUBER_WORKERS", "3"),
            ("KUBER_CONCURRENT_WORKERS", newer),
        ];
        assert_eq!(Terraformer::from_pairs(&pairs).unwrap().worker.slots, expected);
        assert_eq!(Kuber::from_pairs(&pairs).unwrap().nodes_at_once, expected);
    }
}

#[test]
fn a_password_that_looks_like_a_number_or_a_flag_stays_as_written() {
    for password in ["007", "1e3", "1.50", "TRUE"] {
        let pairs = [("NATS_USER", "keelson"), ("NATS_PASSWORD", password), ("AWS_SECRET_ACCESS_KEY", password)];
        let settings = Terraformer::from_pairs(&pairs).unwrap();
        assert_eq!(settings.worker.queue.login.unwrap().1.expose(), password);
        assert_eq!(settings.bucket.secret_key.expose(), password);
    }
}

#[test]
fn hosts_and_ports_make_urls() {
    let worker = |pairs: &[(&str, &str)]| Kuber::from_pairs(pairs).unwrap().worker;
    let port = ("NATS_CLUSTER_PORT", "4333");
    assert_eq!(worker(&[("NATS_CLUSTER_URL", "nats://nats"), port]).queue.url, "nats://nats:4333");
    assert_eq!(worker(&[("NATS_CLUSTER_URL", "tls://nats:4444"), port]).queue.url, "tls://nats:4444");
    assert_eq!(worker(&[("MANAGER_HOSTNAME", "::1"), ("MANAGER_PORT", "7")]).manager_url, "http://[::1]:7");
}
