//! Builds an image once for each set of inputs.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};

use crate::{Cache, digest, docker, files};

const BUILD_WITHIN: Duration = Duration::from_secs(30 * 60);

/// Raise this when the code that fills a build context changes what it puts there.
const LAYOUT: &str = "1";

pub struct Recipe<'a> {
    pub name: &'static str,
    pub dockerfile: &'static str,
    /// Files of `docker/`, each with its path in the build context.
    pub assets: &'a [(&'static str, &'static str)],
    pub arguments: &'a [(&'static str, &'a str)],
    /// Identifies whatever else goes into the context.
    pub inputs: &'a [&'a str],
}

impl Recipe<'_> {
    pub fn tag(&self) -> String {
        let pairs = self.assets.iter().chain(self.arguments).flat_map(|(key, value)| [key, value]);
        let parts = [&LAYOUT, &self.dockerfile].into_iter().chain(pairs).chain(self.inputs);
        format!("{}:{}", repository(self.name), digest::of_parts(parts))
    }

    /// Returns the image's tag. `fill` runs only if the image has to be built.
    pub async fn ensure(&self, cache: &Cache, fill: impl Future<Output = Result<Contents>>) -> Result<String> {
        let tag = self.tag();
        let _lock = cache.lock(self.name).await?;
        if !docker::has_image(&tag).await? {
            let failed = || format!("cannot build the image {tag}");
            let contents = fill.await.with_context(failed)?;
            self.build(cache, &tag, contents).await.with_context(failed)?;
        }
        Ok(tag)
    }

    async fn build(&self, cache: &Cache, tag: &str, contents: Contents) -> Result<()> {
        eprintln!("Building the {} image", self.name);
        let started = Instant::now();
        let context = cache.workspace(self.name)?;
        files::write(&context.join("Dockerfile"), self.dockerfile, files::READABLE)?;
        for (path, text) in self.assets {
            let mode = if text.starts_with("#!") { files::EXECUTABLE } else { files::READABLE };
            files::write(&place(&context, Path::new(path))?, text, mode)?;
        }
        for (path, text) in &contents.texts {
            files::write(&place(&context, path)?, text, files::READABLE)?;
        }
        for (path, source) in &contents.programs {
            let target = place(&context, path)?;
            files::link_or_copy(source, &target)?;
            files::set_mode(&target, files::EXECUTABLE)?;
        }

        docker::command(["build", "--force-rm", "--tag", tag])
            .args(self.arguments.iter().map(|(name, value)| format!("--build-arg={name}={value}")))
            .arg(&context)
            .deadline(BUILD_WITHIN)
            .logged(&cache.log(&format!("build-{}", self.name))?)
            .await?;
        // The classic builder keeps a finished build's stages as untagged images.
        let stages = format!("--filter=label=keelson.io/build-stage={}", self.name);
        docker::command(["image", "prune", "--force", &stages]).output().await?;
        eprintln!("Built the {} image in {} s", self.name, started.elapsed().as_secs());
        files::remove(&context)
    }
}

pub fn repository(name: &str) -> String {
    format!("keelson-{name}")
}

/// What a build context holds beside the recipe's assets, by path in the context.
#[derive(Default)]
pub struct Contents {
    programs: Vec<(PathBuf, PathBuf)>,
    texts: Vec<(PathBuf, String)>,
}

impl Contents {
    /// Adds a program or library to `folder`, under the name that it has.
    pub fn program(&mut self, folder: impl AsRef<Path>, source: PathBuf) {
        self.programs.push((folder.as_ref().join(source.file_name().unwrap_or_default()), source));
    }

    pub fn text(&mut self, path: &str, text: String) {
        self.texts.push((path.into(), text));
    }
}

/// Creates the folders that lead to `path`, open to all because the image takes over their modes.
pub fn place(context: &Path, path: &Path) -> Result<PathBuf> {
    let mut folder = context.to_owned();
    for component in path.parent().into_iter().flatten() {
        folder.push(component);
        files::create_folder(&folder)?;
        files::set_mode(&folder, files::EXECUTABLE)?;
    }
    Ok(context.join(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_input_changes_the_tag() {
        let recipe = || Recipe {
            name: "sample",
            dockerfile: "FROM scratch",
            assets: &[("a", "text")],
            arguments: &[("PARENT", "one")],
            inputs: &["tool-1"],
        };
        assert_eq!(recipe().tag(), recipe().tag());
        for changed in [
            Recipe { dockerfile: "FROM other", ..recipe() },
            Recipe { assets: &[("a", "edited")], ..recipe() },
            Recipe { assets: &[("b", "text")], ..recipe() },
            Recipe { arguments: &[("PARENT", "two")], ..recipe() },
            Recipe { inputs: &["tool-2"], ..recipe() },
        ] {
            assert_ne!(changed.tag(), recipe().tag());
        }
    }
}
