//! What a pool's machines offer, which an autoscaler must know before the first one exists.

use serde::{Deserialize, Serialize};

use crate::{DynamicPool, ProviderType};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MachineSize {
    pub cpus: i64,
    pub memory_gib: i64,
    pub gpus: i64,
    pub is_arm: bool,
}

/// Each with its processors and GiB.
const HETZNER: [(&str, i64, i64); 23] = [
    ("cx22", 2, 4),
    ("cx32", 4, 8),
    ("cx42", 8, 16),
    ("cx52", 16, 32),
    ("cx23", 2, 4),
    ("cx33", 4, 8),
    ("cx43", 8, 16),
    ("cx53", 16, 32),
    ("cpx11", 2, 2),
    ("cpx21", 3, 4),
    ("cpx31", 4, 8),
    ("cpx41", 8, 16),
    ("cpx51", 16, 32),
    ("cax11", 2, 4),
    ("cax21", 4, 8),
    ("cax31", 8, 16),
    ("cax41", 16, 32),
    ("ccx13", 2, 8),
    ("ccx23", 4, 16),
    ("ccx33", 8, 32),
    ("ccx43", 16, 64),
    ("ccx53", 32, 128),
    ("ccx63", 48, 192),
];

impl DynamicPool {
    /// From `machineSpec` where it says, and otherwise from the name of the `serverType`.
    pub fn machine_size(&self, cloud: ProviderType) -> Option<MachineSize> {
        let (given, name) = (self.machine_spec.clone().unwrap_or_default(), self.server_type.as_str());
        let known = match cloud {
            ProviderType::Aws => on_aws(name),
            ProviderType::Azure => on_azure(name),
            ProviderType::Gcp => on_gcp(name),
            ProviderType::Hetzner => {
                let found = HETZNER.into_iter().find(|(known, ..)| *known == name);
                found.map(|(_, cpus, memory)| plain(cpus, memory, name.starts_with("cax")))
            }
            _ => None,
        };
        let mut size = match known {
            _ if given.cpu_count == 0 => known?,
            Some(known) => MachineSize { cpus: given.cpu_count, memory_gib: given.memory, ..known },
            None if cloud == ProviderType::Oci && name.starts_with("VM.Standard.A") => {
                plain(given.cpu_count, given.memory, true)
            }
            // An OCPU is a core with both of its threads.
            None if cloud == ProviderType::Oci => plain(given.cpu_count.saturating_mul(2), given.memory, false),
            None => plain(given.cpu_count, given.memory, false),
        };
        size.gpus = if given.gpu_count() > 0 { given.gpu_count() } else { size.gpus };
        Some(size)
    }
}

fn plain(cpus: i64, memory_gib: i64, is_arm: bool) -> MachineSize {
    MachineSize { cpus, memory_gib, gpus: 0, is_arm }
}

fn count(digits: &str, most: u8) -> Option<i64> {
    digits.parse().ok().filter(|count| (1..=most).contains(count)).map(i64::from)
}

fn on_aws(name: &str) -> Option<MachineSize> {
    let (family, size) = name.split_once('.')?;
    let cpus = match size {
        "medium" => 1,
        "large" => 2,
        "xlarge" => 4,
        _ => 4 * count(size.strip_suffix("xlarge")?, 16)?,
    };
    let (class, variant) = family.split_at_checked(2)?;
    let is_arm = variant.starts_with('g');
    match (class, variant) {
        ("t3", "" | "a") | ("t4", "g") => Some(plain(cpus.max(2), 4 * cpus, is_arm)),
        ("g4", "dn") | ("g5" | "g6", "") => {
            Some(MachineSize { gpus: if cpus == 48 { 4 } else { 1 }, ..plain(cpus, 4 * cpus, false) })
        }
        (_, "" | "a" | "ad" | "d" | "g" | "gd" | "i" | "id" | "i-flex") => match class {
            "c5" | "c6" | "c7" | "c8" => Some(plain(cpus, 2 * cpus, is_arm)),
            "m5" | "m6" | "m7" | "m8" => Some(plain(cpus, 4 * cpus, is_arm)),
            "r5" | "r6" | "r7" | "r8" => Some(plain(cpus, 8 * cpus, is_arm)),
            _ => None,
        },
        _ => None,
    }
}

fn on_azure(name: &str) -> Option<MachineSize> {
    let (size, generation) = name.strip_prefix("Standard_")?.split_once("_v")?;
    let (family, size) = size.split_at_checked(1)?;
    let digits = size.trim_end_matches(['a', 'd', 'l', 'p', 's']);
    let (cpus, features) = (count(digits, 48)?, &size[digits.len()..]);
    let per_cpu = match (family, generation) {
        ("D", "3" | "4" | "5" | "6") if features.contains('l') => 2,
        ("D", "3" | "4" | "5" | "6") => 4,
        ("E", "3" | "4" | "5" | "6") if cpus <= 20 => 8,
        ("F", "2") => 2,
        _ => return None,
    };
    Some(plain(cpus, per_cpu * cpus, features.contains('p')))
}

fn on_gcp(name: &str) -> Option<MachineSize> {
    let [family, class, cpus] = name.split('-').collect::<Vec<_>>()[..] else { return None };
    let per_cpu = match (family, class) {
        ("e2" | "n2" | "n2d" | "n4" | "c2" | "c3" | "t2a" | "t2d", "standard") => 4,
        ("e2" | "n2" | "n2d" | "n4" | "c3", "highmem") => 8,
        ("e2" | "n2" | "n2d", "highcpu") => 1,
        _ => return None,
    };
    count(cpus, 96).map(|cpus| plain(cpus, per_cpu * cpus, family == "t2a"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn size(cloud: ProviderType, server_type: &str, machine: Value) -> Option<(i64, i64, i64, bool)> {
        let place = json!({"name": "cloud", "region": "here"});
        let pool = json!({"name": "a", "providerSpec": place, "serverType": server_type, "image": "i", "machineSpec": machine});
        let size = serde_json::from_value::<DynamicPool>(pool).unwrap().machine_size(cloud)?;
        Some((size.cpus, size.memory_gib, size.gpus, size.is_arm))
    }

    #[test]
    fn a_size_follows_from_the_name_of_a_common_type() {
        use ProviderType::{Aws, Azure, Gcp, Hetzner};
        for (cloud, name, expected) in [
            (Aws, "t3.medium", Some((2, 4, 0, false))),
            (Aws, "r7g.2xlarge", Some((8, 64, 0, true))),
            (Aws, "g4dn.12xlarge", Some((48, 192, 4, false))),
            (Aws, "c5n.large", None),
            (Aws, "é.large", None),
            (Azure, "Standard_D4pls_v5", Some((4, 8, 0, true))),
            (Azure, "Standard_B2s", None),
            (Gcp, "n2-highmem-4", Some((4, 32, 0, false))),
            (Hetzner, "cax21", Some((4, 8, 0, true))),
        ] {
            assert_eq!(size(cloud, name, Value::Null), expected, "{name}");
        }
    }

    #[test]
    fn machine_spec_wins_where_it_says_anything() {
        let gpus = json!({"nvidiaGpuCount": 2});
        assert_eq!(size(ProviderType::Gcp, "n2-standard-8", gpus.clone()), Some((8, 32, 2, false)));
        assert_eq!(size(ProviderType::Ovh, "t1-45", gpus), None);
        let sized = json!({"cpuCount": 2, "memory": 12});
        assert_eq!(size(ProviderType::Oci, "VM.Standard.E4.Flex", sized), Some((4, 12, 0, false)));
    }
}
