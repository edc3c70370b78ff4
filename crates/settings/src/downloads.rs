//! Where nodes and services download from.

use std::path::PathBuf;

use keelson_artifacts::{Location, Overrides};

use crate::{Reader, Settings};

#[derive(Debug, Clone, Default)]
pub struct Downloads {
    pub overrides: Overrides,
    pub docker_config: Option<PathBuf>,
}

pub(crate) fn use_alpha(reader: &mut Reader) -> bool {
    reader.flag(
        "KEELSON_VERSIONS_USE_ALPHA",
        false,
        "Admits pre-releases, in manifests and in `KEELSON_VERSIONS_OVERRIDE`.",
    )
}

pub(crate) fn git_ca_file(reader: &mut Reader) -> Option<PathBuf> {
    let effect = "More authorities to trust for git servers and chart repositories, beside the system's.";
    reader.optional("KEELSON_GIT_CA_FILE", effect).map(PathBuf::from)
}

pub(crate) fn overrides(reader: &mut Reader) -> Overrides {
    let registries = reader.parsed(
            "KEELSON_REGISTRY_OVERRIDE",
            "",
            "A YAML map from a host of files or images to its mirror. The key `DEFAULT_REGISTRY` covers images that name none.",
            "a YAML map such as {dl.k8s.io: mirror.example.com/k8s}",
            Overrides::parse_registries,
        );
    let replacements = reader.parsed(
        "KEELSON_VERSIONS_OVERRIDE",
        "",
        "A YAML map from a URL or image of `keelson artifacts` to its full replacement.",
        "a YAML map from URLs or images to their replacements",
        Overrides::parse_replacements,
    );
    let base_path = reader.parsed(
        "KEELSON_REGISTRY_BASE_PATH",
        "",
        "Replaces `registry.invalid/keelson` at the start of the names of Keelson's own images, as `keelson artifacts` lists them.",
        "a path such as platform/keelson",
        |path| Some(path.trim_matches('/').to_owned()).filter(|path| Location::parse(path).is_some()),
    );
    let overrides = Overrides {
        registries: registries.unwrap_or_default(),
        replacements: replacements.unwrap_or_default(),
        base_path,
    };
    let use_rolling =
        reader.flag("KEELSON_VERSIONS_USE_ROLLING", false, "Admits floating tags in `KEELSON_VERSIONS_OVERRIDE`.");
    let use_alpha = use_alpha(reader);
    for name in overrides.rolling().filter(|_| !use_rolling) {
        let remedy = format!("{name} names no fixed version; name one, or set KEELSON_VERSIONS_USE_ROLLING=true");
        reader.fault("KEELSON_VERSIONS_OVERRIDE", remedy);
    }
    for name in overrides.prereleases().filter(|_| !use_alpha) {
        let remedy = format!("{name} is a pre-release; name a release, or set KEELSON_VERSIONS_USE_ALPHA=true");
        reader.fault("KEELSON_VERSIONS_OVERRIDE", remedy);
    }
    overrides
}

impl Settings for Downloads {
    fn read(reader: &mut Reader) -> Self {
        let overrides = overrides(reader);
        let effect = "A Docker `config.json` with the passwords of registries and mirrors. It is read for each task.";
        Self { overrides, docker_config: reader.optional("KEELSON_DOCKER_CONFIG", effect).map(PathBuf::from) }
    }
}
