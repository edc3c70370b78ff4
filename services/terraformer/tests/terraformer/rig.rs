//! A terraformer with a bucket and a network of its own.

use std::collections::BTreeMap;

use anyhow::Result;
use keelson_bucket::Bucket;
use keelson_local_stack::docker::{self, Kind};
use keelson_manifest::ProviderType;
use keelson_model::{
    Secret,
    infrastructure::{Account, MachinePool, ProvisionJob, TofuAction, TofuJob, WantedMachine},
    inventory::{LeftAlone, Machine},
    names::{ManifestKey, StackId},
    report::{Finding, NodeFinding, PoolFinding, Report},
    spec::{MachineTemplate, Role},
    work::{Step, Subject, Work},
};
use keelson_settings::{Mirror, Settings};
use keelson_terraformer::Terraformer;
use keelson_testbed::{Network, S3Server, Tofu};
use keelson_worker::{Handler, Task};
use tokio_util::sync::CancellationToken;

pub struct Rig {
    pub settings: keelson_settings::Terraformer,
    pub bucket: Bucket,
    /// At first the name of its network, which keeps the containers of tests apart.
    pub cluster: String,
    _network: Network,
    /// The epoch of the latest run.
    pub epoch: u64,
    image: String,
    pub tofu: Tofu,
    _s3: S3Server,
}

/// What a run reported of each node.
#[derive(Debug, Default)]
pub struct Found {
    pub machines: BTreeMap<String, Machine>,
    pub released: Vec<String>,
    pub refusals: BTreeMap<String, String>,
    pub left_alone: LeftAlone,
}

pub fn settings(s3: &S3Server) -> keelson_settings::Terraformer {
    let pairs = [
        ("BUCKET_URL", &*s3.url()),
        ("AWS_ACCESS_KEY_ID", s3.access_key()),
        ("AWS_SECRET_ACCESS_KEY", s3.secret_key()),
    ];
    keelson_settings::Terraformer::from_pairs(&pairs).unwrap()
}

impl Rig {
    pub async fn start() -> Self {
        let (s3, network, tofu, image) = tokio::try_join!(
            S3Server::start(),
            Network::create(),
            keelson_testbed::tofu(),
            keelson_testbed::node_image()
        )
        .unwrap();
        let mut settings = keelson_settings::Terraformer {
            provider_mirror: Some(Mirror::Folder(tofu.mirror.clone())),
            docker_provider: true,
            docker_network: network.name().into(),
            ..settings(&s3)
        };
        // Some tests put a script in front of it.
        settings.worker.confinement.readable.push(tofu.binary.clone());
        Self {
            bucket: Bucket::new(&settings.bucket),
            settings,
            cluster: network.name().into(),
            _network: network,
            epoch: 0,
            image,
            tofu,
            _s3: s3,
        }
    }

    pub fn full_name(&self, node: &str) -> String {
        format!("{}-{node}", self.cluster.as_str())
    }

    /// A job that makes `new` nodes, keeps `established` ones and removes `gone` ones.
    pub fn job(&self, new: &[&str], established: &[&str], gone: &[&str]) -> ProvisionJob {
        let template = MachineTemplate {
            provider: "docker".into(),
            provider_type: ProviderType::Docker,
            region: "local".into(),
            zone: None,
            external_network: None,
            server_type: "container".into(),
            image: self.image.clone(),
            storage_disk_gb: 0,
            machine_spec: None,
            spot: false,
            templates: None,
            runtime: None,
            network: None,
            subnet: None,
            os_disk_gb: None,
            identity: None,
            tags: BTreeMap::new(),
            max_hourly_price: None,
        };
        let wanted = |&node: &&str| {
            let address = established.contains(&node).then(|| "192.0.2.1".into());
            (self.full_name(node), WantedMachine { node: node.into(), pool: "pool".into(), address, is_failing: false })
        };
        // The engine on which the testbed made the network.
        let engine = std::env::var("DOCKER_HOST").unwrap_or_else(|_| "unix:///var/run/docker.sock".into());
        let account = Account {
            name: "docker".into(),
            provider_type: template.provider_type,
            credentials: [("host".into(), Secret::new(engine))].into(),
            templates: None,
            git_login: None,
        };
        let pool = MachinePool {
            role: Role::Compute,
            template,
            account,
            public_key: "ssh-ed25519 AAAA".into(),
            ingress: vec![].into(),
            rate_limit: None,
            service_ports: [].into(),
            change: keelson_model::infrastructure::PoolChange::None,
            private_key: None,
            subnet: None,
            autoscaling: None,
            commit: None,
        };
        ProvisionJob {
            owner: self.cluster.as_str().into(),
            network_range: "10.0.0.0/16".parse().unwrap(),
            roles: None,
            engine: None,
            api_is_closed: false,
            pools: [("pool".into(), pool)].into(),
            machines: new.iter().chain(established).map(wanted).collect(),
            remove: gone.iter().map(wanted).collect(),
            all_may_be_gone: false,
            gives_up: false,
            checked: None,
            inherited_state: None,
            ssh_sources: vec![Default::default()],
            machines_of_account: 0,
        }
    }

    /// Runs a job under the next epoch.
    pub async fn run(&mut self, job: ProvisionJob) -> Result<Found> {
        let (outcome, found) = Box::pin(self.try_to_run(job)).await;
        assert!(outcome.is_ok() || found.released.is_empty(), "a failed run released {:?}", found.released);
        outcome.map(|()| found)
    }

    /// With what it reports even if it fails.
    pub async fn try_to_run(&mut self, job: ProvisionJob) -> (Result<()>, Found) {
        self.epoch += 1;
        let cluster = ManifestKey { namespace: "team".into(), name: "shop".into() }.cluster("prod");
        let stack: StackId = "docker-local".into();
        let subjects = [Subject::Stack(stack.clone())].into();
        let job = TofuJob { stack, state_passphrase: Secret::new("5".repeat(64)), action: TofuAction::Provision(job) };
        let (mut task, mut reports) = Task::new(
            cluster,
            self.cluster.as_str().into(),
            self.epoch,
            Work { step: Step::Provision, subjects },
            CancellationToken::new(),
        );
        task.confinement = self.settings.worker.confinement.clone();
        let outcome = Terraformer::new(self.settings.clone(), self.tofu.binary.clone()).run(job, &task).await;
        let mut found = Found::default();
        while let Ok(report) = reports.try_recv() {
            match report {
                Report::Found(Finding::Node(node, NodeFinding::Machine(machine))) => {
                    found.machines.insert(node.to_string(), machine);
                }
                Report::Found(Finding::Node(node, NodeFinding::Released)) => found.released.push(node.to_string()),
                Report::Found(Finding::Pool(pool, PoolFinding::Refused(_, refusal))) => {
                    found.refusals.insert(pool.to_string(), refusal);
                }
                Report::Found(Finding::LeftAlone(_, left)) => found.left_alone = left,
                Report::Output(_, text) => println!("{text}"),
                _ => {}
            }
        }
        (outcome, found)
    }

    pub async fn failure(&mut self, job: ProvisionJob) -> String {
        format!("{:#}", self.run(job).await.unwrap_err())
    }

    /// The id of each of the cluster's containers, by node, as Docker lists them.
    pub async fn containers(&self) -> BTreeMap<String, String> {
        let filter = format!("--filter=label=keelson.io/cluster-id={}", self.cluster.as_str());
        let listing = Kind::Container.list().args([&filter, "--no-trunc", "--format={{.Names}} {{.ID}}"]);
        let listing = listing.text().await.unwrap().replace(&self.full_name(""), "");
        listing.lines().filter_map(|line| line.split_once(' ')).map(|(node, id)| (node.into(), id.into())).collect()
    }

    pub async fn inspect(&self, node: &str, format: &str) -> String {
        docker::command(["container", "inspect", "--format", format, &self.full_name(node)]).text().await.unwrap()
    }

    pub async fn state_keys(&self) -> Vec<String> {
        self.bucket.keys("").await.unwrap()
    }
}

pub fn pool(job: &mut ProvisionJob) -> &mut MachinePool {
    job.pools.values_mut().next().unwrap()
}
