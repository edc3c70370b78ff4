//! The upstream charts that Keelson installs.

use keelson_manifest::{ChartSource, KubernetesVersion};
use keelson_versions::{CILIUM_CHART, LONGHORN_CHART, LONGHORN_CHART_FOR_1_33, METRICS_SERVER_CHART};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Chart {
    Cilium,
    Longhorn,
    MetricsServer,
}

impl Chart {
    pub fn pinned(self) -> ChartSource {
        let (repository, version) = match self {
            Self::Cilium => ("https://helm.cilium.io", CILIUM_CHART),
            Self::Longhorn => ("https://charts.longhorn.io", LONGHORN_CHART),
            Self::MetricsServer => ("https://kubernetes-sigs.github.io/metrics-server", METRICS_SERVER_CHART),
        };
        ChartSource { repository: repository.to_owned(), name: self.to_string(), version: version.to_owned() }
    }

    /// The version that a new cluster gets.
    pub fn version_for(self, kubernetes: &KubernetesVersion) -> String {
        match self {
            Self::Longhorn if kubernetes.minor() == 33 => LONGHORN_CHART_FOR_1_33.to_owned(),
            _ => self.pinned().version,
        }
    }

    /// What a version of the chart runs with Keelson's values. Only the pinned ones are known.
    pub fn images(self, version: &str) -> impl Iterator<Item = &'static str> {
        let release = format!("{self}-{version} ");
        include_str!("chart_images.txt").lines().filter_map(move |line| line.strip_prefix(&release))
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn the_images_of_each_pinned_chart_are_listed() {
        for chart in Chart::VARIANTS {
            for kubernetes in KubernetesVersion::pinned() {
                assert!(chart.images(&chart.version_for(&kubernetes)).next().is_some(), "{chart} on {kubernetes}");
            }
        }
    }
}
