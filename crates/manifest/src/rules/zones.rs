//! A pool's zone is in its region, on the clouds whose names for zones tell.

use crate::{DynamicPool, ProviderType, Spec, findings::Findings, precedent::Precedent};

pub(super) fn check(spec: &Spec, precedent: Precedent, findings: &mut Findings) {
    for (path, pool) in spec.dynamic_pools_with_paths() {
        let (place, path) = (&pool.provider_spec, path.field("providerSpec"));
        let Some((zone, provider)) = place.zone.as_ref().zip(spec.provider(&place.name)) else { continue };
        // A user's own templates may mean anything by the two.
        if provider.has_own_templates()
            || !findings.trusts(&path.field("region"))
            || precedent.has_in_pool(pool, |pool: &DynamicPool| &pool.provider_spec)
        {
            continue;
        }
        let region = &place.region;
        if let Some(example) = example_if_foreign(provider.provider_type, &region.to_lowercase(), &zone.to_lowercase())
        {
            let remedy = format!("name one of its zones, such as {example}, or change the region");
            findings.refuse(path.field("zone"), zone, format!("this is not a zone of region {region}"), remedy);
        }
    }
}

/// A zone such as the region has, if `zone` cannot be one of them. Both are in lower case.
fn example_if_foreign(cloud: ProviderType, region: &str, zone: &str) -> Option<String> {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let suffix = zone.strip_prefix(region);
    match cloud {
        ProviderType::Aws => {
            suffix.is_none_or(|suffix| suffix.is_empty() || suffix.starts_with(is_digit)).then(|| format!("{region}a"))
        }
        ProviderType::Gcp => suffix.is_none_or(|suffix| !suffix.starts_with('-')).then(|| format!("{region}-b")),
        ProviderType::Azure => (!zone.chars().all(is_digit)).then(|| "\"1\"".to_owned()),
        ProviderType::Hetzner => {
            let (location, number) = zone.split_once("-dc")?;
            (number.chars().all(is_digit) && location != region).then(|| format!("{region}-dc1"))
        }
        ProviderType::Oci => {
            let (place, _) = zone.rsplit(':').next()?.split_once("-ad-")?;
            // Some regions name their domains by a short key, as in PHX-AD-1, or leave out their number.
            let is_foreign = place.contains('-') && region.contains('-') && !region.starts_with(place);
            is_foreign.then(|| format!("Abcd:{}-AD-1", region.to_uppercase()))
        }
        _ => None,
    }
}
