//! Working inside the nodes of a kind cluster, whether Quorate or the user has created it.

use crate::backend::Node;
use crate::host::{Progress, cache, command};
use crate::images::{self, Image};
use anyhow::{Context, Result};
use futures::future::try_join_all;
use regex::Regex;
use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use tokio::process::Command;
use tokio::sync::Mutex;

/// The port on which a control-plane node serves the API.
pub(crate) const API_PORT: u16 = 6443;
const SCRIPT_LIMIT: Duration = Duration::from_mins(10);
const READ_LIMIT: Duration = Duration::from_mins(3);

/// Runs a shell script in a container, with `arguments` as `$1`, `$2` and so on. Returns its output.
pub(crate) async fn run_script(container: &str, script: &str, arguments: &[&str], input: Stdio) -> Result<String> {
    let mut command = Command::new("docker");
    command.args(["exec", "--interactive", container, "sh", "-ec", script, "sh"]).args(arguments);
    command::run(&mut command, input, SCRIPT_LIMIT, |_| ()).await
}

/// Copies the administrator's kubeconfig from a control-plane node to `path`, and points it at `server` (`HOST:PORT`).
pub(crate) async fn copy_kubeconfig(node: &str, server: &str, path: &Path) -> Result<()> {
    let arguments = ["exec", node, "cat", "/etc/kubernetes/admin.conf"];
    let original = command::output(Command::new("docker").args(arguments), READ_LIMIT).await?;
    let redirected = Regex::new("server: .*")?.replace(&original, format!("server: https://{server}"));
    write_with_mode(path, 0o600, &redirected)
}

/// Writes a file that has these permissions from the moment it is created.
pub(crate) fn write_with_mode(path: &Path, mode: u32, text: &str) -> Result<()> {
    let file = fs::File::options().write(true).create(true).truncate(true).mode(mode).open(path);
    let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Returns an image's name as containerd spells it, with its registry, and with no tag beside a digest.
pub(crate) fn qualified_name(name: &str) -> String {
    let name = images::without_ignored_tag(name);
    match name.split_once('/') {
        Some((registry, _)) if registry == "localhost" || registry.contains(['.', ':']) => name,
        Some(_) => format!("docker.io/{name}"),
        None => format!("docker.io/library/{name}"),
    }
}

/// When a node unpacks an imported image's layers.
#[derive(Clone, Copy)]
pub(crate) enum Unpack {
    Now,
    OnFirstUse,
}

/// Imports `image` into containerd on each node, under its own name and under `name`.
pub(crate) async fn import_image(nodes: &[Node], image: &Image, name: &str, unpack: Unpack) -> Result<()> {
    // With the containerd image store, Docker saves an index of all platforms, but the content of only one.
    const SCRIPT: &str = r#"
        ctr -n k8s.io images import $3 --platform "$4" -
        [ "$1" = "$2" ] || ctr -n k8s.io images tag --force "$1" "$2"
    "#;
    let archive = images::archive(image).await?;
    let platform = images::platform_of(image).await?;
    let own_name = qualified_name(&images::name_in_archive(image));
    let new_name = qualified_name(name);
    let unpack_flag = match unpack {
        Unpack::Now => "",
        Unpack::OnFirstUse => "--no-unpack",
    };
    let import_on = async |node: &Node| {
        let arguments = [&own_name, &new_name, unpack_flag, &platform];
        run_script(&node.name, SCRIPT, &arguments, fs::File::open(&archive)?.into()).await
    };
    let imported = try_join_all(nodes.iter().map(import_on)).await;
    imported.map(drop).with_context(|| format!("cannot load {} into the nodes", image.name))
}

/// The images that Quorate has loaded into a cluster's nodes. For each image name, a file holds the image's ID, so that
/// other processes that use the cluster can see what is loaded.
pub(crate) struct LoadedImages {
    nodes: Vec<Node>,
    folder: PathBuf,
    progress: Progress,
    /// Held while an image is being loaded.
    loading: Mutex<()>,
}

impl LoadedImages {
    pub fn new(nodes: Vec<Node>, folder: PathBuf, progress: Progress) -> Self {
        Self { nodes, folder, progress, loading: Mutex::default() }
    }

    fn id_file(&self, name: &str) -> PathBuf {
        self.folder.join(format!("image-{}", cache::key(&qualified_name(name))))
    }

    pub fn has(&self, name: &str) -> bool {
        self.id_file(name).exists()
    }

    /// Records that `name` refers to `image` on the nodes.
    pub fn record(&self, image: &Image, name: &str) -> Result<()> {
        Ok(fs::write(self.id_file(name), &image.id)?)
    }

    /// Imports `image` as `name`, and then runs `after_import`. Does neither if `name` already refers to `image`.
    pub async fn load(&self, image: &Image, name: &str, after_import: impl Future<Output = Result<()>>) -> Result<()> {
        let _loading = self.loading.lock().await;
        if fs::read_to_string(self.id_file(name)).is_ok_and(|id| id == image.id) {
            return Ok(());
        }
        self.progress.say(format!("loading {} into the nodes", image.name));
        import_image(&self.nodes, image, name, Unpack::OnFirstUse).await?;
        after_import.await?;
        self.record(image, name)
    }
}
