//! The settings that send downloads to a mirror.

use std::collections::BTreeMap;

use crate::Download;

const DEFAULT_REGISTRY: &str = "DEFAULT_REGISTRY";
/// What containerd calls the registry of an image that names none.
const UNNAMED_REGISTRY: &str = "docker.io";
const OWN_PATH: &str = "keelson";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Overrides {
    /// By the host that is replaced.
    pub registries: BTreeMap<String, Location>,
    /// From a URL or image to what is taken in its place.
    pub replacements: BTreeMap<String, String>,
    /// Of Keelson's own images.
    pub base_path: Option<String>,
}

/// `[http://]host[:port][/path]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    pub scheme: &'static str,
    pub host: String,
    /// Empty, or with a slash in front and none behind.
    pub path: String,
}

impl Location {
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = match text.split_once("://") {
            Some(("http", rest)) => ("http", rest),
            Some(("https", rest)) => ("https", rest),
            Some(_) => return None,
            None => ("https", text),
        };
        let (host, path) = rest.trim_end_matches('/').split_at_checked(rest.find('/').unwrap_or(rest.len()))?;
        let is_plain = |text: &str, signs: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));
        let is_host = host.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[') && is_plain(host, "-_.:[]");
        (is_host && is_plain(path, "-_.:/@+%~")).then(|| Self {
            scheme,
            host: host.to_ascii_lowercase(),
            path: path.to_owned(),
        })
    }

    /// Of an image, which may leave its registry out.
    pub fn of_image(image: &str) -> Option<Self> {
        match image.split_once('/') {
            Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => Self::parse(image),
            Some(_) => Self::parse(&format!("{UNNAMED_REGISTRY}/{image}")),
            None => Self::parse(&format!("{UNNAMED_REGISTRY}/library/{image}")),
        }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.image())
    }

    pub fn image(&self) -> String {
        format!("{}{}", self.host, self.path)
    }
}

impl Overrides {
    pub fn parse_registries(yaml: &str) -> Option<BTreeMap<String, Location>> {
        let entry = |(host, mirror): (String, String)| {
            let host = if host == DEFAULT_REGISTRY { UNNAMED_REGISTRY } else { &host };
            Some((Location::parse(host).filter(|host| host.path.is_empty())?.host, Location::parse(&mirror)?))
        };
        serde_saphyr::from_str::<BTreeMap<String, String>>(yaml).ok()?.into_iter().map(entry).collect()
    }

    pub fn parse_replacements(yaml: &str) -> Option<BTreeMap<String, String>> {
        let replacements: BTreeMap<String, String> = serde_saphyr::from_str(yaml).ok()?;
        replacements.values().all(|text| Location::of_image(text).is_some()).then_some(replacements)
    }

    /// The replacements whose content can change under the same name.
    pub fn rolling(&self) -> impl Iterator<Item = &str> {
        let floats = |word: &str| matches!(word, "latest" | "stable" | "nightly" | "edge" | "main" | "master");
        let is_rolling = move |(pinned, replacement): &(&String, &String)| match pinned.contains("://") {
            true => replacement.contains("/latest/"),
            false => !replacement.contains('@') && tag(replacement).is_none_or(floats),
        };
        self.replacements.iter().filter(is_rolling).map(|(_, replacement)| &**replacement)
    }

    pub fn prereleases(&self) -> impl Iterator<Item = &str> {
        let is_marker = |word: &str| matches!(word.trim_end_matches(char::is_numeric), "alpha" | "beta" | "rc");
        let follows_a_version = move |text: &str, at: usize| {
            text[..at].ends_with(char::is_numeric)
                && text[at + 1..].split(['.', '-', '/']).next().is_some_and(is_marker)
        };
        let is_prerelease = move |text: &&str| text.match_indices('-').any(|(at, _)| follows_a_version(text, at));
        self.replacements.values().map(String::as_str).filter(is_prerelease)
    }

    fn mirrored(&self, location: Location) -> Location {
        match self.registries.get(&location.host) {
            Some(mirror) => Location { path: format!("{}{}", mirror.path, location.path), ..mirror.clone() },
            None => location,
        }
    }

    /// A replacement may be written for the name at the mirror, or for the pinned one.
    fn replacement(&self, mirrored: &str, pinned: &str) -> Option<&str> {
        self.replacements.get(mirrored).or_else(|| self.replacements.get(pinned)).map(String::as_str)
    }

    fn url(&self, pinned: &str) -> (String, Option<String>) {
        let mirrored = Location::parse(pinned).map_or_else(|| pinned.to_owned(), |url| self.mirrored(url).url());
        let replacement = self.replacement(&mirrored, pinned).and_then(Location::parse).map(|url| url.url());
        (mirrored, replacement)
    }

    /// Whether the file may be another release than the pinned one.
    pub fn replaces(&self, pinned: &Download) -> bool {
        self.url(&pinned.url).1.is_some()
    }

    /// Unless it is replaced too, a replaced file's checksums lie beside it, named as the publisher names them.
    pub fn download(&self, pinned: &Download) -> Download {
        let ((url, replacement), (checksums, other_checksums)) = (self.url(&pinned.url), self.url(&pinned.checksums));
        let beside = replacement.as_ref().and_then(|replacement| match pinned.checksums.strip_prefix(&pinned.url) {
            Some(suffix) => Some(format!("{replacement}{suffix}")),
            None => Some(format!("{}/{}", replacement.rsplit_once('/')?.0, pinned.checksums.rsplit_once('/')?.1)),
        });
        Download { url: replacement.unwrap_or(url), checksums: other_checksums.or(beside).unwrap_or(checksums) }
    }

    /// The URL of a chart repository. A registry's mirror may have no TLS, which the flag then says.
    pub fn repository(&self, pinned: &str) -> (String, bool) {
        match pinned.strip_prefix("oci://").and_then(Location::parse).map(|registry| self.mirrored(registry)) {
            Some(registry) => (format!("oci://{}", registry.image()), registry.scheme == "http"),
            None => {
                let (mirrored, replacement) = self.url(pinned);
                (replacement.unwrap_or(mirrored), false)
            }
        }
    }

    /// Where containerd finds an image that is not replaced.
    pub fn mirrored_image(&self, pinned: &str) -> String {
        Location::of_image(pinned).map_or_else(|| pinned.to_owned(), |image| self.mirrored(image).image())
    }

    pub fn replaced_image(&self, pinned: &str) -> Option<Location> {
        let mut image = Location::of_image(self.replacement(&self.mirrored_image(pinned), pinned)?)?;
        if let Some(mirror) = self.registries.values().find(|mirror| mirror.host == image.host) {
            image.scheme = mirror.scheme;
        }
        if tag(&image.path).is_none() {
            image.path.push_str(":latest");
        }
        Some(image)
    }

    pub fn image(&self, pinned: &str) -> String {
        self.replaced_image(pinned).map_or_else(|| self.mirrored_image(pinned), |image| image.image())
    }

    /// The pinned name of one of Keelson's own images, and its name after the overrides.
    pub fn own_image(&self, component: &str) -> (String, String) {
        let name = |path: &str| format!("{path}/{component}:{}", env!("CARGO_PKG_VERSION"));
        let (short, moved) = (name(OWN_PATH), name(self.base_path.as_deref().unwrap_or(OWN_PATH)));
        let pinned = format!("registry.invalid/{short}");
        let replaced = self.replaced_image(&pinned).or_else(|| self.replaced_image(&short));
        let source = replaced.map_or_else(|| self.image(&moved), |image| image.image());
        // The short name alone would lead to a public registry.
        (pinned.clone(), if source == Self::default().image(&short) { pinned } else { source })
    }
}

fn tag(image: &str) -> Option<&str> {
    Some(image.rsplit('/').next()?.split_once(':')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overrides(registries: &str, replacements: &str) -> Overrides {
        Overrides {
            registries: Overrides::parse_registries(registries).unwrap(),
            replacements: Overrides::parse_replacements(replacements).unwrap(),
            base_path: None,
        }
    }

    fn download(checksums: &str) -> Download {
        Download { url: "https://up.test/v1/tool".into(), checksums: format!("https://up.test/v1/{checksums}") }
    }

    #[test]
    fn a_mirror_serves_files_and_images_alike() {
        let overrides = overrides("{up.test: 'http://mirror:80/up/', DEFAULT_REGISTRY: hub.test}", "{}");
        assert_eq!(overrides.download(&download("SUMS")).checksums, "http://mirror:80/up/v1/SUMS");
        assert_eq!(overrides.image("up.test/a/b:1"), "mirror:80/up/a/b:1");
        assert_eq!(overrides.image("busybox:1"), "hub.test/library/busybox:1");
        assert_eq!(overrides.image("other.test/b:1"), "other.test/b:1");
    }

    #[test]
    fn a_replacement_comes_after_the_mirror_and_takes_its_checksums_along() {
        let overrides = overrides(
            "up.test: http://mirror.test",
            "https://up.test/v1/tool: https://own.test/v2/fixed\nmirror.test/b:1: mirror.test/c:2",
        );
        assert_eq!(overrides.download(&download("tool.sha256")).checksums, "https://own.test/v2/fixed.sha256");
        assert_eq!(overrides.download(&download("SUMS")).checksums, "https://own.test/v2/SUMS");
        assert_eq!(overrides.replaced_image("up.test/b:1").unwrap().url(), "http://mirror.test/c:2");
    }

    #[test]
    fn the_base_path_moves_only_keelsons_own_images() {
        let overrides =
            Overrides { base_path: Some("team/tools".into()), ..overrides("DEFAULT_REGISTRY: hub.test", "{}") };
        assert!(overrides.own_image("kuber").1.starts_with("hub.test/team/tools/kuber:"));
        assert!(Overrides::default().own_image("kuber").1.starts_with("registry.invalid/keelson/kuber:"));
        assert_eq!(overrides.image("keelson/other:1"), "hub.test/keelson/other:1");
    }

    #[test]
    fn floating_tags_and_prereleases_are_told_from_releases() {
        let images =
            "{a: 'r.test:5000/x', b: 'x:latest', c: 'x:1.2-0', d: 'x:v1.2.0-rc.1', e: 'beta-rc.test/x@sha256:0'}";
        let overrides = overrides("{}", images);
        assert_eq!(overrides.rolling().collect::<Vec<_>>(), ["r.test:5000/x", "x:latest"]);
        assert_eq!(overrides.prereleases().collect::<Vec<_>>(), ["x:v1.2.0-rc.1"]);
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for yaml in ["a", "[a]", "{a: 'ftp://b'}", "{a: 'user:pw@b'}", "{a/b: c}", "{'..': c}", "{a: 'b\"'}", "{a: ''}"]
        {
            assert_eq!(Overrides::parse_registries(yaml), None, "{yaml}");
        }
    }
}
