//! containerd's configuration. Keelson sets named keys in it and leaves the rest, since on
//! containerd 1.7 a drop-in would replace the whole section of a plugin.

use anyhow::{Context, Result, bail};
use keelson_artifacts::{Location, Logins};
use keelson_model::Secret;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

pub const HOSTS_FOLDER: &str = "/etc/containerd/certs.d";
const CNI_FOLDER: &str = "/opt/cni/bin";

pub struct Wanted<'a> {
    pub version: (u32, u32),
    pub is_container: bool,
    /// It ran pods before the cluster was adopted, so all but its registries stays as it is.
    pub is_inherited: bool,
    pub pause_image: &'a str,
    pub has_pods: bool,
    pub has_mirrors: bool,
    pub logins: &'a Logins,
    /// The hosts whose logins Keelson wrote last time.
    pub earlier_logins: &'a [String],
}

pub fn configure(present: &str, wanted: &Wanted) -> Result<Secret> {
    // The parser's own message quotes the line, which may hold a password.
    let document = present.parse::<DocumentMut>().ok();
    let mut config = Config(document.context("/etc/containerd/config.toml is not valid TOML; mend it")?);
    let format = match config.0.get("version").and_then(Item::as_integer) {
        Some(format @ 2..) => format,
        _ if config.0.contains_key("plugins") => {
            bail!("/etc/containerd/config.toml has format 1; convert it to 2 or 3")
        }
        _ => {
            if wanted.version.0 >= 2 {
                3
            } else {
                2
            }
        }
    };
    config.set(&[], "version", format)?;
    // Docker's containerd package ships with the CRI plugin disabled.
    if let Some(disabled) = config.0.get_mut("disabled_plugins").and_then(Item::as_array_mut) {
        disabled.retain(|plugin| !matches!(plugin.as_str(), Some("cri" | "io.containerd.grpc.v1.cri")));
    }
    let (images, runtime) = match format {
        2 => ("io.containerd.grpc.v1.cri", "io.containerd.grpc.v1.cri"),
        _ => ("io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime"),
    };
    if wanted.is_inherited {
        config.set_registries(&["plugins", images, "registry"], wanted)?;
        return Ok(Secret::new(config.0.to_string()));
    }
    match format {
        2 => config.set_pause_image(&["plugins", images], "sandbox_image", wanted)?,
        _ => config.set_pause_image(&["plugins", images, "pinned_images"], "sandbox", wanted)?,
    }
    config.set_cni_folder(&["plugins", runtime, "cni"], format > 2 && wanted.version >= (2, 1))?;
    let runc = ["plugins", runtime, "containerd", "runtimes", "runc", "options"];
    config.set(&runc[..5], "runtime_type", "io.containerd.runc.v2")?;
    config.set(&runc, "SystemdCgroup", true)?;
    if wanted.is_container {
        config.set(&runc[..2], "restrict_oom_score_adj", true)?;
        config.set(&runc[..5], "privileged_without_host_devices", true)?;
    }
    config.set_registries(&["plugins", images, "registry"], wanted)?;
    Ok(Secret::new(config.0.to_string()))
}

struct Config(DocumentMut);

impl Config {
    fn table(&mut self, path: &[&str]) -> Result<&mut dyn TableLike> {
        let mut empty = Table::new();
        empty.set_implicit(true);
        path.iter().try_fold(self.0.as_table_mut() as &mut dyn TableLike, |table, key| {
            let inner = table.entry(key).or_insert(Item::Table(empty.clone())).as_table_like_mut();
            inner.with_context(|| format!("{key} in /etc/containerd/config.toml is not a table; mend it"))
        })
    }

    /// A value that is right keeps its spelling, or each rewrite by another tool would cost a restart.
    fn set(&mut self, path: &[&str], key: &str, value: impl Into<Value>) -> Result<()> {
        let (table, value) = (self.table(path)?, value.into());
        let meaning = |value: &Value| (value.as_str().map(str::to_owned), value.as_bool(), value.as_integer());
        if table.get(key).and_then(Item::as_value).is_none_or(|present| meaning(present) != meaning(&value)) {
            table.insert(key, Item::Value(value));
        }
        Ok(())
    }

    /// Another tag of the image stays in use: a new one costs a restart, and kubeadm only warns of an old one.
    fn set_pause_image(&mut self, path: &[&str], key: &str, wanted: &Wanted) -> Result<()> {
        let repository = |image: &str| Some(image.rsplit_once(':')?.0.to_owned());
        let present = self.table(path)?.get(key).and_then(Item::as_str).and_then(repository);
        if wanted.has_pods && present == repository(wanted.pause_image) {
            return Ok(());
        }
        self.set(path, key, wanted.pause_image)
    }

    /// Debian's containerd looks for plugins elsewhere. From 2.1 there is `bin_dirs`, which must not be set beside `bin_dir`.
    fn set_cni_folder(&mut self, path: &[&str], has_list: bool) -> Result<()> {
        let cni = self.table(path)?;
        if !has_list || cni.get("bin_dir").and_then(Item::as_str).is_some_and(|folder| !folder.is_empty()) {
            return self.set(path, "bin_dir", CNI_FOLDER);
        }
        let folders = cni.entry("bin_dirs").or_insert(Item::Value(Array::new().into())).as_array_mut();
        if let Some(folders) =
            folders.filter(|folders| !folders.iter().any(|folder| folder.as_str() == Some(CNI_FOLDER)))
        {
            folders.push(CNI_FOLDER);
        }
        Ok(())
    }

    fn set_registries(&mut self, path: &[&str], wanted: &Wanted) -> Result<()> {
        let registry = self.table(path)?;
        let folders = registry.get("config_path").and_then(Item::as_str).unwrap_or_default().to_owned();
        if wanted.has_mirrors && !folders.split(':').any(|folder| folder == HOSTS_FOLDER) {
            if registry.get("mirrors").and_then(Item::as_table_like).is_some_and(|mirrors| !mirrors.is_empty()) {
                bail!(
                    "/etc/containerd/config.toml has registry.mirrors, which rules out Keelson's; move them to {HOSTS_FOLDER}"
                );
            }
            self.set(path, "config_path", format!("{HOSTS_FOLDER}:{folders}").trim_end_matches(':'))?;
        }
        // From 2.1 containerd pulls through its transfer service, which reads a list in `config_path` as one folder's name.
        let folders = self.table(path)?.get("config_path").and_then(Item::as_str).unwrap_or_default();
        if wanted.has_mirrors
            && folders.contains(':')
            && wanted.version >= (2, 1)
            && path.contains(&"io.containerd.cri.v1.images")
        {
            self.set(&path[..2], "use_local_image_pull", true)?;
        }
        for host in wanted.earlier_logins.iter().filter(|host| wanted.logins.encoded(host).is_none()) {
            self.table(&[path, &["configs"]].concat())?.remove(host);
        }
        for (host, login) in wanted.logins.hosts().filter_map(|host| Some((host, wanted.logins.encoded(host)?))) {
            self.set(&[path, &["configs", host, "auth"]].concat(), "auth", login.expose())?;
        }
        Ok(())
    }
}

/// A `hosts.toml` that sends every request to `server`, and never falls back to the registry itself.
pub fn hosts_file(server: &Location, login: Option<Secret>) -> Secret {
    let mut file = DocumentMut::new();
    file["server"] = format!("{}://{}/v2{}", server.scheme, server.host, server.path).into();
    file["override_path"] = true.into();
    if let Some(login) = login {
        file["header"]["Authorization"] = format!("Basic {}", login.expose()).into();
    }
    // containerd 1.7 refuses a file without this table.
    file["host"] = Item::Table(Table::new());
    Secret::new(file.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn configured(present: &str, version: (u32, u32), logins: &str, earlier_logins: &[String]) -> String {
        let logins = &Logins::parse(logins).unwrap();
        let wanted = Wanted {
            version,
            is_container: false,
            is_inherited: false,
            pause_image: "r.test/pause:1",
            has_pods: true,
            has_mirrors: true,
            logins,
            earlier_logins,
        };
        configure(present, &wanted).unwrap().expose().to_owned()
    }

    #[test]
    fn an_inherited_containerd_gets_only_the_mirrors() {
        let present = "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\".cni]\nbin_dir = \"/usr/lib/cni\"\n";
        let wanted = Wanted {
            version: (1, 7),
            is_container: false,
            is_inherited: true,
            pause_image: "r.test/pause:1",
            has_pods: true,
            has_mirrors: true,
            logins: &Logins::default(),
            earlier_logins: &[],
        };
        let added = format!("\n[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = \"{HOSTS_FOLDER}\"\n");
        assert_eq!(configure(present, &wanted).unwrap().expose(), format!("{present}{added}"));
    }

    const WITH_GPU: &str = r#"version = 2
disabled_plugins = ["cri", "zfs"]
# By the GPU operator.
[plugins.'io.containerd.grpc.v1.cri']
  sandbox_image = 'r.test/pause:1'
[plugins.'io.containerd.grpc.v1.cri'.containerd]
  default_runtime_name = 'nvidia'
[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.nvidia.options]
  BinaryName = '/usr/bin/nvidia-container-runtime'
[plugins.'io.containerd.grpc.v1.cri'.registry.configs.'theirs.test'.auth]
  auth = 'eDp5'
"#;

    #[test]
    fn what_others_have_set_stays_and_a_second_run_changes_nothing() {
        let once = configured(WITH_GPU, (1, 7), "{}", &[]);
        assert_eq!(configured(&once, (1, 7), "{}", &[]), once);
        insta::assert_snapshot!(once);
    }

    #[test]
    fn a_running_node_keeps_another_tag_of_the_pause_image_but_not_another_image() {
        for (present, expected) in [("r.test/pause:0", "r.test/pause:0"), ("other.test/pause:0", "r.test/pause:1")] {
            let config = configured(&WITH_GPU.replace("r.test/pause:1", present), (1, 7), "{}", &[]);
            assert!(config.contains(expected), "{config}");
        }
    }

    #[test]
    fn a_login_that_is_withdrawn_leaves_the_file() {
        let with_login = configured(WITH_GPU, (2, 1), r#"{"auths": {"ours.test": {"auth": "am86cHc="}}}"#, &[]);
        let without = configured(&with_login, (2, 1), "{}", &["ours.test".into()]);
        assert!(
            with_login.contains("am86cHc=") && !without.contains("ours.test") && without.contains("eDp5"),
            "{without}"
        );
    }
}
