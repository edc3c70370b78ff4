//! The terraformer's modules, under tofu's own checks.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use keelson_local_stack::Tofu;

use crate::{
    checks::{TIMEOUT, same},
    installation::{Installation, answer},
};

pub const MODULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../services/terraformer/modules");

/// Returns the root modules that `keelson render` writes below the folder `out`.
pub async fn render(keelson: &Installation, out: &str, manifest: String) -> Result<Vec<PathBuf>> {
    let folders = keelson.keelson(&["render", "-f", "-", "--out", out]).input(manifest).text().await?;
    Ok(folders.lines().map(|folder| keelson.folder.path().join(folder)).collect())
}

/// Returns tofu's count of the tests.
pub async fn test(tofu: &Tofu, root: &Path, tests: &Path) -> Result<String> {
    fs::copy(tests, root.join("module.tftest.hcl"))?;
    succeed(tofu, root, &["init", &format!("-plugin-dir={}", tofu.mirror.display())]).await?;
    same("tofu validate", succeed(tofu, root, &["validate"]).await?.trim(), "Success! The configuration is valid.")?;
    let summary = succeed(tofu, root, &["test"]).await?.trim_end().lines().last().unwrap_or_default().to_owned();
    ensure!(summary.ends_with(" 0 failed.") && !summary.contains(" 0 passed"), "tofu test says: {summary}");
    Ok(summary)
}

pub async fn succeed(tofu: &Tofu, folder: &Path, arguments: &[&str]) -> Result<String> {
    let said = answer(tofu.command(folder, arguments).arg("-no-color").deadline(TIMEOUT)).await?;
    ensure!(said.code == Some(0), "tofu {} failed in {}:\n{}", arguments.join(" "), folder.display(), said.text);
    Ok(said.text)
}
