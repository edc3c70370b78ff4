//! Keeps a kustomization inside its repository. kustomize confines files, but lets a base be any folder.

use std::{
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result};
use keelson_manifest::yaml;
use serde_json::{Map, Value};

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub fn file_in(folder: &Path) -> Option<PathBuf> {
    NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// `start` is relative to `root`, under which there are no links.
pub fn confine(root: &Path, start: &Path) -> Result<()> {
    let (mut seen, mut unvisited) = (BTreeSet::new(), Vec::from_iter(resolve(Path::new(""), start)));
    while let Some(folder) = unvisited.pop() {
        let Some(file) = file_in(&root.join(&folder)).filter(|_| seen.insert(folder.clone())) else { continue };
        let name = file.strip_prefix(root)?.display();
        let bytes = fs::read(&file)?;
        let documents =
            yaml::documents(&encoding_rs::UTF_8.decode(&bytes).0).with_context(|| format!("file {name}"))?;
        let fields = documents.iter().filter_map(Value::as_object).flat_map(Map::values);
        // Every list, since kustomize reads a key in any case.
        for entry in fields.filter_map(Value::as_array).flatten().filter_map(Value::as_str) {
            let inside = resolve(&folder, Path::new(entry));
            unvisited.push(inside.with_context(|| {
                format!("{name} names {entry}, which is outside the repository; move that into it")
            })?);
        }
    }
    Ok(())
}

/// By the text alone, as kustomize does it. `None` if it climbs out.
pub fn resolve(folder: &Path, entry: &Path) -> Option<PathBuf> {
    entry.components().try_fold(folder.to_owned(), |mut path, part| match part {
        Component::Normal(name) => Some(path.join(name)),
        Component::CurDir => Some(path),
        Component::ParentDir => path.pop().then_some(path),
        Component::RootDir | Component::Prefix(_) => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_may_be_anywhere_in_the_repository_and_nowhere_else() {
        let root = tempfile::tempdir().unwrap();
        let check = |base: &str| {
            for (folder, text) in [("prod", "resources: [../base, https://git.test/a//b?ref=v1]"), ("base", base)] {
                fs::create_dir_all(root.path().join(folder)).unwrap();
                fs::write(root.path().join(folder).join(NAMES[0]), text).unwrap();
            }
            confine(root.path(), Path::new("./prod/")).map_err(|error| error.to_string())
        };
        assert_eq!(check("\u{feff}resources: [a.yaml, ../prod]\r\n"), Ok(()));
        assert_eq!(check("images: [{name: app, newTag: 4e51729}]"), Ok(()));
        for outside in ["resources: [../../other]", "Components: [a/../../../b]", "bases: [/other]"] {
            assert!(check(outside).unwrap_err().contains("outside the repository"), "{outside}");
        }
    }
}
