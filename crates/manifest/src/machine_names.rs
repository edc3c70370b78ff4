//! Which names of places, sizes and images a provider's module takes for the same.

use crate::ProviderType;

const GCP_API: &str = "https://www.googleapis.com/compute/v1/";

impl ProviderType {
    pub fn canonical_region(self, region: &str) -> String {
        match self {
            Self::Azure => region.to_lowercase().replace(' ', ""),
            _ => region.to_owned(),
        }
    }

    /// `None` also where a zone is only a label.
    pub fn canonical_zone(self, region: &str, zone: Option<&str>) -> Option<String> {
        match self {
            Self::Aws | Self::Azure | Self::Gcp | Self::Openstack => zone.map(str::to_owned),
            Self::Oci => zone.map(str::to_lowercase),
            // Its regions with several zones have names like EU-WEST-PAR, and not like GRA11.
            Self::Ovh => zone.filter(|_| region.contains('-')).map(str::to_owned),
            Self::Cloudflare | Self::Cloudrift | Self::Docker | Self::Exoscale | Self::Hetzner | Self::Verda => None,
        }
    }

    pub fn canonical_server_type(self, server_type: &str) -> String {
        match self {
            Self::Azure => server_type.to_lowercase(),
            Self::Docker => "container".to_owned(),
            _ => server_type.to_owned(),
        }
    }

    pub fn canonical_image(self, image: &str) -> String {
        let without = |prefix: &str, image: &'_ str| image.strip_prefix(prefix).unwrap_or(image).to_owned();
        match self {
            Self::Azure => image.to_lowercase(),
            Self::Docker => without("library/", &without("docker.io/", image.strip_suffix(":latest").unwrap_or(image))),
            Self::Gcp => without(GCP_API, image),
            _ => image.to_owned(),
        }
    }
}
