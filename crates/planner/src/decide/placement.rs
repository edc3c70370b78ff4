//! Gives each new node of a provider with engines one of them, for good.

use std::collections::BTreeMap;

use jiff::Timestamp;
use keelson_model::{
    Dated,
    blueprint::{KubeadmBlueprint, Node, Pool},
    names::StackId,
    placement::{Assignment, Engine, EngineState, Placement, Resources, Survey, engine_label},
    spec::MachineTemplate,
    wait::{Wait, WaitReason},
    work::Subject,
};

use crate::{input::Input, schedule::Schedule, tasks::survey_engines};

/// What the cluster's nodes take of each engine, by the names of provider and engine.
type Load = BTreeMap<(String, String), Resources>;
/// How many nodes of one pool each engine has, by its name.
type Spread = BTreeMap<String, usize>;

pub fn place(cluster: &mut KubeadmBlueprint, input: &Input, schedule: &mut Schedule) {
    cluster.engines.clear();
    if !cluster.nodes().any(|(_, node)| is_waiting(node)) {
        return;
    }
    let (mut load, mut needs_survey) = (Load::new(), false);
    for (pool, node) in cluster.nodes() {
        pool.template()
            .zip(node.assignment())
            .into_iter()
            .for_each(|(template, assignment)| add(&mut load, template, assignment));
    }
    for pool in cluster.pools.iter_mut().filter(|pool| pool.nodes.iter().any(is_waiting)) {
        let Some(template) = pool.template().cloned() else { continue };
        let engines = input.spec.providers.get(&template.provider).map_or(&[][..], |provider| &provider.engines);
        if engines.is_empty() {
            pool.nodes.iter_mut().filter(|node| is_waiting(node)).for_each(|node| node.placement = None);
            continue;
        }
        let survey = input.inventory.engines.get(&template.provider);
        let survey = survey.filter(|survey| engines.iter().all(|engine| survey.value.contains_key(&engine.name)));
        let is_fresh = survey.is_some_and(|survey| !schedule.has_passed(survey.at, schedule.intervals().recheck));
        if let Some(survey) = survey {
            let offer = Offer { template: &template, engines, survey: &survey.value, is_fresh };
            // An old refusal stays in view until the next survey.
            if let Err(refusals) = offer.fill(pool, &mut load) {
                refuse(pool, &template.provider, &refusals, input.now, schedule);
            }
        }
        if pool.nodes.iter().any(is_waiting) {
            cluster.engines.insert(template.provider, engines.to_vec());
            needs_survey |= !is_fresh;
        }
    }
    if needs_survey {
        schedule.want(&survey_engines::TASK, Subject::Cluster);
    }
}

/// What refuses one node refuses the rest of its pool too.
fn refuse(pool: &mut Pool, provider: &str, refusals: &str, now: Timestamp, schedule: &mut Schedule) {
    if let Some(first) = pool.nodes.iter().find(|node| is_waiting(node)) {
        let blocker = format!("no engine of provider {provider} takes {}: {refusals}", first.name);
        let remedy = "mend an engine, add one or raise its capacity, or revert the edit that needs the node";
        schedule.wait(Wait::new(Subject::Pool(pool.id.clone()), WaitReason::NoEngineFits, blocker, remedy));
    }
    for node in pool.nodes.iter_mut().filter(|node| is_waiting(node)) {
        let at = node.engines_refusal().map_or(now, |earlier| earlier.at);
        node.placement = Some(Placement::Refused(Dated { value: refusals.to_owned(), at }));
    }
}

fn is_waiting(node: &Node) -> bool {
    node.is_wanted() && node.awaits_engine()
}

fn need(template: &MachineTemplate) -> Resources {
    let size = template.machine_spec.as_ref();
    size.map(|size| Resources { cpus: size.cpu_count, memory_gb: size.memory }).unwrap_or_default()
}

fn add(load: &mut Load, template: &MachineTemplate, assignment: &Assignment) {
    let taken = load.entry((template.provider.clone(), assignment.engine.clone())).or_default();
    *taken = *taken + need(template);
}

/// The engines that one pool can choose from.
struct Offer<'a> {
    template: &'a MachineTemplate,
    engines: &'a [Engine],
    survey: &'a Survey,
    /// A stale survey can refuse a node, but places none.
    is_fresh: bool,
}

impl Offer<'_> {
    /// Places the waiting nodes until every engine refuses one.
    fn fill(&self, pool: &mut Pool, load: &mut Load) -> Result<(), String> {
        let (template, mut spread) = (self.template, Spread::new());
        for assignment in pool.nodes.iter().filter(|node| node.is_wanted()).filter_map(Node::assignment) {
            *spread.entry(assignment.engine.clone()).or_default() += 1;
        }
        for node in pool.nodes.iter_mut().filter(|node| is_waiting(node)) {
            let engine = self.choose(load, &spread)?;
            if !self.is_fresh {
                break;
            }
            let label = engine_label(&template.provider, &engine.name);
            let assignment = Assignment {
                engine: engine.name.clone(),
                stack: StackId::new(&template.provider_type.to_string(), &label, &template.region),
                secret_ref: engine.secret_ref.clone(),
            };
            add(load, template, &assignment);
            *spread.entry(assignment.engine.clone()).or_default() += 1;
            node.placement = Some(Placement::On(Box::new(assignment)));
        }
        Ok(())
    }

    /// Of the engines that pass, the one with the fewest nodes of the pool, and then with the most free memory.
    fn choose(&self, load: &Load, spread: &Spread) -> Result<&Engine, String> {
        let (template, mut fitting, mut refusals) = (self.template, Vec::new(), Vec::new());
        for (engine, state) in self.engines.iter().filter_map(|engine| Some((engine, self.survey.get(&engine.name)?))) {
            let own = load.get(&(template.provider.clone(), engine.name.clone())).copied().unwrap_or_default();
            match filter(engine, state, own, need(template), template.runtime.as_deref()) {
                Ok(free) => fitting.push((spread.get(&engine.name), std::cmp::Reverse(free.memory_gb), engine)),
                Err(refusal) => refusals.push(format!("{} fails {refusal}", engine.name)),
            }
        }
        let best = fitting.into_iter().min_by_key(|(spread, memory, _)| (*spread, *memory));
        best.map(|(.., engine)| engine).ok_or_else(|| refusals.join(", "))
    }
}

/// What the engine has free, or the first filter that it fails.
fn filter(
    engine: &Engine,
    state: &EngineState,
    own: Resources,
    need: Resources,
    runtime: Option<&str>,
) -> Result<Resources, String> {
    let (runtimes, total, taken) = match state {
        EngineState::Down(cause) => return Err(format!("host-up ({cause})")),
        EngineState::Up { runtimes, total, taken } => (runtimes, total, *taken + own),
    };
    if let Some(runtime) = runtime.filter(|runtime| !runtimes.contains(*runtime)) {
        return Err(format!("runtime (it lacks {runtime})"));
    }
    let free = Resources {
        cpus: engine.cpus.unwrap_or(total.cpus).saturating_sub(taken.cpus).max(0),
        memory_gb: engine.memory_gb.unwrap_or(total.memory_gb).saturating_sub(taken.memory_gb).max(0),
    };
    // A capacity may overcommit the host, but no one container can have more than the host has.
    let (cpus, memory_gb) = (free.cpus.min(total.cpus), free.memory_gb.min(total.memory_gb));
    if need.cpus > cpus {
        Err(format!("free-cpu ({cpus} free, {} needed)", need.cpus))
    } else if need.memory_gb > memory_gb {
        Err(format!("free-memory ({memory_gb} GB free, {} needed)", need.memory_gb))
    } else {
        Ok(free)
    }
}

#[cfg(test)]
mod tests {
    use keelson_manifest::SecretRef;

    use super::*;

    const NONE: Resources = size(0, 0);

    const fn size(cpus: i64, memory_gb: i64) -> Resources {
        Resources { cpus, memory_gb }
    }

    fn engine(capacity: Option<Resources>) -> Engine {
        Engine {
            name: "a".into(),
            secret_ref: SecretRef { name: "a".into(), namespace: "team".into() },
            cpus: capacity.map(|capacity| capacity.cpus),
            memory_gb: capacity.map(|capacity| capacity.memory_gb),
        }
    }

    /// With 8 processors and 16 GB.
    fn up(taken: Resources) -> EngineState {
        EngineState::Up { runtimes: ["runc".to_owned()].into(), total: size(8, 16), taken }
    }

    #[test]
    fn an_engine_that_is_down_takes_not_even_a_node_without_limits() {
        let refusal = filter(&engine(None), &EngineState::Down("no route".into()), NONE, NONE, None);
        assert_eq!(refusal.unwrap_err(), "host-up (no route)");
    }

    #[test]
    fn a_named_runtime_must_be_there() {
        let with = |runtime| filter(&engine(None), &up(NONE), NONE, NONE, runtime);
        assert_eq!([with(None), with(Some("runc"))], [Ok(size(8, 16)), Ok(size(8, 16))]);
        assert_eq!(with(Some("kata")).unwrap_err(), "runtime (it lacks kata)");
    }

    #[test]
    fn the_nodes_of_others_and_the_clusters_own_both_count() {
        let with = |need| filter(&engine(None), &up(size(3, 4)), size(2, 8), need, None);
        assert_eq!(with(size(3, 4)), Ok(size(3, 4)));
        assert_eq!(with(size(4, 4)).unwrap_err(), "free-cpu (3 free, 4 needed)");
        assert_eq!(with(size(3, 5)).unwrap_err(), "free-memory (4 GB free, 5 needed)");
    }

    #[test]
    fn a_stated_capacity_replaces_the_hosts_but_no_node_is_larger_than_the_host() {
        let with = |capacity, own, need| filter(&engine(Some(capacity)), &up(NONE), own, need, None);
        assert_eq!(with(size(2, 16), size(2, 1), size(1, 1)).unwrap_err(), "free-cpu (0 free, 1 needed)");
        assert_eq!(with(size(32, 64), size(16, 32), size(8, 16)), Ok(size(16, 32)));
        assert_eq!(with(size(32, 64), NONE, size(9, 1)).unwrap_err(), "free-cpu (8 free, 9 needed)");
        assert_eq!(with(size(32, 64), NONE, size(1, 17)).unwrap_err(), "free-memory (16 GB free, 17 needed)");
    }
}
