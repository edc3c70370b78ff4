//! The check refuses each kind of faulty plan. Every other test shows that it lets sound ones through.

use keelson_model::{
    blueprint::{
        DeletionPhase, KubeadmBlueprint, Node, Operation, Retirement,
        lifecycle::{Event, Lifecycle, Maintenance, Progress},
    },
    report::NodeFinding,
    spec::Role,
    wait::WaitReason,
    work::{Step, Work},
};
use keelson_planner::{Phase, check::check, plan};

use crate::world::{CLUSTER, COMPUTE, CONTROL, Manifest, World, failing, reasons};

fn three_controls() -> Manifest {
    Manifest::new().set(CONTROL, "count", 3)
}

/// What the check says to the world's next plan, once it is spoilt.
fn refusal(world: &World, spoil: impl FnOnce(&mut KubeadmBlueprint, &mut Vec<Work>)) -> String {
    let mut spoilt = plan(&world.input());
    check(&world.input(), &spoilt).unwrap();
    spoil(spoilt.blueprint.kubeadm_mut().unwrap(), &mut spoilt.tasks);
    format!("{:#}", check(&world.input(), &spoilt).unwrap_err())
}

fn take(node: &mut Node, events: &[Event]) {
    events.iter().for_each(|event| node.transition(*event).unwrap());
}

fn task(step: Step, node: &Node) -> Work {
    Work { step, subjects: [node.subject()].into() }
}

#[test]
fn no_wanted_node_is_disturbed() {
    let world = World::built(&three_controls());
    let restart = [Event::BeginMaintenance(Maintenance::Restart)];
    let says = |text: &str, spoil: &dyn Fn(&mut KubeadmBlueprint, &mut Vec<Work>)| {
        let refusal = refusal(&world, spoil);
        assert!(refusal.contains(text), "{refusal}");
    };
    for reason in
        [Retirement::Surplus, Retirement::Replaced, Retirement::PoolDropped, Retirement::Failed, Retirement::ScaledDown]
    {
        says("bears out", &|cluster, _| take(&mut cluster.pools[1].nodes[0], &[Event::Retire(reason)]));
    }
    says("without the user's word", &|cluster, _| {
        cluster.operation = Some(Operation::Deletion(DeletionPhase::Destroying))
    });
    says("its networks", &|cluster, _| cluster.network = "10.9.0.0/24".parse().unwrap());
    says("one address", &|cluster, _| cluster.pools[1].nodes[0].address = cluster.pools[0].nodes[0].address);
    says("another address", &|cluster, _| cluster.pools[1].nodes[0].address = [192, 168, 2, 99].into());
    says("would be forgotten", &|cluster, _| drop(cluster.pools[1].nodes.pop()));
    says("more than 1 nodes of pool compute", &|cluster, _| {
        cluster.pools[1].nodes.iter_mut().for_each(|node| take(node, &restart))
    });
    says("two control nodes out of service", &|cluster, _| {
        cluster.pools[0].nodes.iter_mut().for_each(|node| take(node, &restart))
    });
    for step in [Step::Drain, Step::Upgrade, Step::Reset, Step::Release, Step::DeleteNode, Step::LeaveEtcd] {
        says("the gate has not admitted it", &|cluster, tasks| tasks.push(task(step, &cluster.pools[0].nodes[0])));
    }
    says("a second time", &|cluster, tasks| tasks.push(task(Step::Init, &cluster.pools[0].nodes[0])));
    says("no snapshot at hand", &|cluster, tasks| tasks.push(task(Step::StopControlPlane, &cluster.pools[0].nodes[0])));
    says("two control nodes at once", &|cluster, tasks| {
        tasks.extend(cluster.pools[0].nodes.iter().map(|node| task(Step::RenewCertificates, node)));
    });
}

#[test]
fn a_leaving_node_goes_only_without_its_pods_its_data_and_its_member() {
    let remove = |pool: usize| {
        move |cluster: &mut KubeadmBlueprint, _: &mut Vec<Work>| {
            take(cluster.pools[pool].nodes.last_mut().unwrap(), &[Event::Remove])
        }
    };
    let mut world = World::built(&Manifest::new());
    world.apply(&Manifest::new().set(COMPUTE, "count", 1)).settle_with(failing(Step::Drain, ""));
    assert!(refusal(&world, remove(1)).contains("with its pods"));
    world.find("compute", 1, NodeFinding::Drained);
    world.find("compute", 1, NodeFinding::Claims(["team/data".to_owned()].into_iter().collect()));
    world.find("compute", 0, NodeFinding::Claims(["team/other".to_owned()].into_iter().collect()));
    assert!(refusal(&world, remove(1)).contains("the only copy"));

    let mut world = World::built(&three_controls());
    world.apply(&Manifest::new().set(CONTROL, "count", 2)).settle_with(failing(Step::LeaveEtcd, ""));
    assert!(refusal(&world, remove(0)).contains("a member of etcd"));
    let revive = |cluster: &mut KubeadmBlueprint, _: &mut Vec<Work>| {
        cluster.pools[0].nodes[2].lifecycle = Lifecycle::new(Role::Control, Progress::Started);
    };
    assert!(refusal(&world, revive).contains("begun to leave etcd"));
}

#[test]
fn a_refused_plan_changes_nothing_and_is_an_error_and_the_cluster_can_still_be_deleted() {
    let mut world = World::built(&Manifest::new());
    let cluster = world.blueprint.kubeadm_mut().unwrap();
    cluster.pools[1].nodes[0].address = cluster.pools[1].nodes[1].address;
    world.apply(&Manifest::new().set(CLUSTER, "maxPodsPerNode", 60));
    let refused = plan(&world.input());
    assert_eq!((&refused.blueprint, refused.tasks.len()), (&world.blueprint, 0));
    assert_eq!(reasons(&refused), [WaitReason::PlanRefused]);
    assert!(WaitReason::PlanRefused.is_error() && refused.wake_at.is_some());

    world.removal_requested = true;
    assert_eq!(world.settle().phase, Phase::Gone);
}
