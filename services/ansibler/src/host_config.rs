//! The files, downloads and systemd units that a host should have, and the steps that give them to it.
//!
//! One script, `scripts/apply`, applies every [`HostConfig`]. It writes only what differs, refreshes only what a change
//! triggers, and records what it did in a ledger, from which `release_host.sh` undoes it.

use keelson_model::Secret;
use keelson_ssh::{Record, Step, scripts};

const APPLY: &str = scripts!(
    "ledger.sh",
    "chains.sh",
    "runtime.sh",
    "units/balancer.sh",
    "units/host_firewall.sh",
    "units/node.sh",
    "units/wireguard.sh",
    "apply/gate.sh",
    "apply/files.sh",
    "apply/downloads.sh",
    "apply/units.sh",
    "apply/main.sh"
);

/// Keelson's own configuration. All of it goes when the host leaves.
const OWN_FOLDER: &str = "/etc/keelson";
/// The units of the kubelet and of the load balancer run the scripts in it before they start.
pub const BOOT_SCRIPTS: &str = "/etc/keelson/before-kubelet.d";

/// What is applied together. A file that drops out of its group is removed, and what it had replaced is put back.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Group {
    Node,
    HostFirewall,
    Wireguard,
    PodNetwork,
    ApiProxy,
    Balancer,
}

pub struct HostConfig {
    pub group: Group,
    pub folders: Vec<&'static str>,
    pub files: Vec<File>,
    pub downloads: Vec<Download>,
    /// They run in this order, before the units.
    pub handlers: Vec<Handler>,
    /// They are refreshed in this order.
    pub units: Vec<Unit>,
    pub leftovers: Vec<Leftover>,
    /// Units that must not be restarted while they run on a joined node. Files that trigger them then stay as they are.
    pub gated: Vec<Unit>,
}

pub struct File {
    path: String,
    mode: &'static str,
    text: Secret,
    triggers: Vec<String>,
    filter: &'static str,
}

/// A systemd service that is kept enabled and running. `check` and `refresh` name functions of the apply script.
#[derive(Clone, Copy)]
pub struct Unit {
    pub name: &'static str,
    pub check: &'static str,
    /// Runs if one of the unit's files has changed, or if `check` fails.
    pub refresh: &'static str,
    /// It may be the host's own. When the host leaves, it is stopped only if its unit file is Keelson's.
    pub is_shared: bool,
}

/// Like a [`Unit`], for what is no service: it makes the kernel or another program read a file again.
#[derive(Clone, Copy)]
pub struct Handler {
    pub name: &'static str,
    pub check: &'static str,
    pub refresh: &'static str,
}

/// What the programs of a group make at run time. It is removed when the host leaves.
#[derive(Clone, Copy)]
pub enum Leftover {
    /// A shell pattern.
    Path(&'static str),
    Interface(&'static str),
    /// An iptables chain, as `table/CHAIN`.
    Chain(&'static str),
    /// What Cilium's agent keeps in the kernel after its pod has gone.
    Cilium,
}

pub struct Download {
    pub name: String,
    pub file: Source,
    pub checksums: Source,
    /// The file's name in `checksums`.
    pub listed_as: String,
    pub folder: String,
    /// The programs to install from a tar archive, in this order. With none, the file itself is the program `name`.
    pub unpack: &'static [&'static str],
}

pub struct Source {
    pub url: String,
    /// As a line of curl's configuration.
    pub login: Secret,
}

/// A part of a [`HostConfig`] that a step can apply alone.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    Files,
    Downloads,
    Units,
}

impl HostConfig {
    pub fn new(group: Group) -> Self {
        Self {
            group,
            folders: Vec::new(),
            files: Vec::new(),
            downloads: Vec::new(),
            handlers: Vec::new(),
            units: Vec::new(),
            leftovers: Vec::new(),
            gated: Vec::new(),
        }
    }

    /// A step that applies all of it.
    pub fn apply(&self, verb: &'static str) -> Step {
        let downloads = (!self.downloads.is_empty()).then_some(Phase::Downloads);
        let phases: Vec<Phase> = [Phase::Files].into_iter().chain(downloads).chain([Phase::Units]).collect();
        self.with_inputs(Step::checked(verb, APPLY), &phases)
    }

    /// For a procedure that has other steps between the phases. It must apply all three, and the units last.
    pub fn apply_phase(&self, verb: &'static str, phase: Phase) -> Step {
        self.with_inputs(Step::checked(verb, APPLY), &[phase])
    }

    /// A query whose fact `deferred` names the gated units that still have a change to come.
    pub fn list_deferred(&self) -> Step {
        self.with_inputs(Step::query("list the deferred restarts", APPLY), &[Phase::Files])
    }

    fn with_inputs(&self, step: Step, phases: &[Phase]) -> Step {
        let step = step
            .with("LEDGER", self.group.ledger())
            .with_list("PHASES", phases)
            .with_list("GATED", self.gated.iter().map(|unit| unit.name));
        phases.iter().fold(step, |step, phase| match phase {
            Phase::Files => step
                .with_list("FOLDERS", &self.folders)
                .with_records("each_file", self.files.iter().map(File::record))
                .with_records("each_cleanup", self.cleanups()),
            Phase::Downloads => step.with_records("each_download", self.downloads.iter().map(Download::record)),
            Phase::Units => step
                .with_records("each_handler", self.handlers.iter().map(Handler::record))
                .with_records("each_unit", self.units.iter().map(Unit::record)),
        })
    }

    /// The entries for the host's cleanup list, in the kinds that `release_host.sh` knows.
    fn cleanups(&self) -> impl Iterator<Item = Record> {
        let units = self.units.iter().map(|unit| (if unit.is_shared { "shared-unit" } else { "unit" }, unit.name));
        let leftovers = self.leftovers.iter().map(|leftover| match *leftover {
            Leftover::Path(pattern) => ("path", pattern),
            Leftover::Interface(name) => ("interface", name),
            Leftover::Chain(name) => ("chain", name),
            Leftover::Cilium => ("pod-network", "cilium"),
        });
        let cleanups = [("path", OWN_FOLDER)].into_iter().chain(units).chain(leftovers);
        cleanups.map(|(kind, name)| Record::default().with("CLEANUP_KIND", kind).with("CLEANUP_NAME", name))
    }
}

impl Group {
    fn ledger(self) -> String {
        match self {
            // Prepared hosts have it there.
            Self::Node => "/var/lib/keelson".to_owned(),
            group => format!("/var/lib/keelson/ledgers/{group}"),
        }
    }
}

impl File {
    pub fn new(path: impl Into<String>, text: impl Into<String>) -> Self {
        Self { path: path.into(), mode: "644", text: Secret::new(text), triggers: Vec::new(), filter: "" }
    }

    pub fn executable(self) -> Self {
        Self { mode: "755", ..self }
    }

    /// A file that is there already is closed to others too, which triggers nothing.
    pub fn private(self) -> Self {
        Self { mode: "600", ..self }
    }

    pub fn private_if(self, is_private: bool) -> Self {
        if is_private { self.private() } else { self }
    }

    /// The unit is refreshed when the file is written or removed.
    pub fn refreshes(mut self, unit: Unit) -> Self {
        self.triggers.push(unit.name.to_owned());
        self
    }

    /// The handler runs when the file is written or removed.
    pub fn runs(mut self, handler: Handler) -> Self {
        self.triggers.push(handler.name.to_owned());
        self
    }

    /// The file needs no restart, but must agree with the unit's files, so it stays as it is while those are deferred.
    pub fn deferred_with(mut self, unit: Unit) -> Self {
        self.triggers.push(format!("with:{}", unit.name));
        self
    }

    /// Names a function of the apply script that edits `$text` on the host, before the file is compared.
    pub fn completed_by(self, filter: &'static str) -> Self {
        Self { filter, ..self }
    }

    fn record(&self) -> Record {
        Record::default()
            .with("FILE_PATH", &self.path)
            .with("FILE_MODE", self.mode)
            .with("FILE_TRIGGERS", self.triggers.join(" "))
            .with("FILE_FILTER", self.filter)
            .with_secret("FILE_TEXT", &self.text)
    }
}

impl Unit {
    pub const fn restarted(name: &'static str) -> Self {
        Self { name, check: "is_active", refresh: "restart_unit", is_shared: false }
    }

    /// For a server that keeps its connections through a reload.
    pub const fn reloaded(name: &'static str) -> Self {
        Self { refresh: "reload_unit", ..Self::restarted(name) }
    }

    /// The unit's own file.
    pub fn file(self, text: impl Into<String>) -> File {
        File::new(format!("/etc/systemd/system/{}.service", self.name), text).refreshes(self)
    }

    fn record(&self) -> Record {
        Handler { name: self.name, check: self.check, refresh: self.refresh }.record()
    }
}

impl Handler {
    /// One that runs only when a file has changed.
    pub const fn new(name: &'static str, refresh: &'static str) -> Self {
        Self { name, check: "true", refresh }
    }

    fn record(&self) -> Record {
        Record::default().with("NAME", self.name).with("CHECK", self.check).with("REFRESH", self.refresh)
    }
}

impl Download {
    fn record(&self) -> Record {
        let is_archive = !self.unpack.is_empty();
        Record::default()
            .with("DOWNLOAD_NAME", &self.name)
            .with("DOWNLOAD_URL", &self.file.url)
            .with_secret("DOWNLOAD_LOGIN", &self.file.login)
            .with("CHECKSUMS_URL", &self.checksums.url)
            .with_secret("CHECKSUMS_LOGIN", &self.checksums.login)
            .with("CHECKSUMS_ENTRY", &self.listed_as)
            .with("DOWNLOAD_FOLDER", &self.folder)
            .with("DOWNLOAD_IS_ARCHIVE", is_archive)
            .with("DOWNLOAD_PROGRAMS", if is_archive { self.unpack.join(" ") } else { self.name.clone() })
    }
}
