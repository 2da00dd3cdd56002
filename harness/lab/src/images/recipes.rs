//! What goes into each image that is built from packages.

use super::catalogue::{CATALOGUE, Origin};
use super::packages::unpacked;
use super::program::loaded_part;
use super::rootfs::Rootfs;
use super::{OWN_PROGRAMS, REPOSITORY};
use crate::host::{Progress, command, embedded};
use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry};
use serde_json::{Value, json};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Part of every image's hash, so that a change to how images are made rebuilds them.
pub(super) const SOURCE: &str = concat!(include_str!("recipes.rs"), include_str!("rootfs.rs"));
/// The running program, even if a newer build has replaced its file.
pub(super) const THIS_PROGRAM: &str = "/proc/self/exe";

pub(super) struct Recipe {
    pub files: Rootfs,
    pub config: Value,
}

/// The folder of `origin`'s programs, and the system that has their libraries.
async fn programs(origin: &Origin, progress: &Progress) -> Result<(PathBuf, PathBuf)> {
    let root = unpacked(origin, progress).await?;
    Ok(match origin {
        Origin::Debian { .. } => (root.join("usr/bin"), root),
        Origin::Conda(_) => (root.join("bin"), unpacked(CATALOGUE.tools.default_origin(), progress).await?),
    })
}

/// Like the official image, it has no shell.
pub(super) async fn etcd(origin: &Origin, progress: &Progress) -> Result<Recipe> {
    let (bin, system) = programs(origin, progress).await?;
    let mut files = Rootfs::default();
    for name in ["etcd", "etcdctl", "etcdutl"].into_iter().filter(|name| *name == "etcd" || bin.join(name).exists()) {
        files.program(&format!("usr/local/bin/{name}"), bin.join(name), &system)?;
    }
    files.folder("tmp", 0o1777);
    Ok(Recipe { files, config: json!({"Cmd": ["/usr/local/bin/etcd"]}) })
}

pub(super) async fn coredns(origin: &Origin, progress: &Progress) -> Result<Recipe> {
    let (bin, system) = programs(origin, progress).await?;
    let mut files = Rootfs::default();
    files.program("coredns", bin.join("coredns"), &system)?;
    Ok(Recipe { files, config: json!({"Entrypoint": ["/coredns"]}) })
}

pub(super) async fn api_server(origin: &Origin, progress: &Progress) -> Result<Recipe> {
    let (bin, system) = programs(origin, progress).await?;
    let mut files = Rootfs::default();
    files.program("usr/local/bin/kube-apiserver", bin.join("kube-apiserver"), &system)?;
    Ok(Recipe { files, config: json!({}) })
}

pub(super) async fn tools(origin: &Origin, progress: &Progress) -> Result<Recipe> {
    let (bin, system) = programs(origin, progress).await?;
    let mut files = Rootfs::default();
    let applets =
        command::output(tokio::process::Command::new(bin.join("busybox")).arg("--list"), Duration::from_secs(30))
            .await?;
    applets.lines().for_each(|applet| files.link(&format!("bin/{applet}"), "busybox"));
    files.copy("bin/busybox", bin.join("busybox"));
    for program in ["usr/sbin/nft", "usr/bin/strace"] {
        files.program(program, system.join(program), &system)?;
    }
    files.folder("tmp", 0o1777);
    Ok(Recipe { files, config: json!({"Cmd": ["/bin/sh"]}) })
}

/// The running program under each name by which it acts as something else. Every program that can run a scenario links
/// the operator and the agent, so an installed `quorate` needs no checkout, compiler or download to make this image.
pub(super) fn own_programs(scratch: &Path) -> Result<Recipe> {
    let stripped = scratch.join("program");
    let mut file = std::fs::File::options().create_new(true).write(true).mode(0o755).open(&stripped)?;
    std::io::copy(&mut loaded_part(Path::new(THIS_PROGRAM))?, &mut file)?;
    let mut files = Rootfs::default();
    files.program("quorate", THIS_PROGRAM.into(), Path::new("/"))?;
    files.copy("quorate", stripped);
    OWN_PROGRAMS.iter().for_each(|name| files.link(name, "quorate"));
    Ok(Recipe { files, config: json!({"Entrypoint": [format!("/{}", OWN_PROGRAMS[0])]}) })
}

/// The node before its images are preloaded. Their archives are written to `scratch`.
pub(super) async fn node(version: &str, origin: &Origin, scratch: &Path, progress: &Progress) -> Result<Recipe> {
    let (system, (bin, _)) = tokio::try_join!(unpacked(&CATALOGUE.node, progress), programs(origin, progress))?;
    let mut files = Rootfs::default();
    files.tree(Path::new(""), &system)?;
    for unused in [
        "dev",
        "var/cache",
        "var/lib/apt",
        "etc/apt",
        "usr/share/doc",
        "usr/share/man",
        "usr/share/locale",
        "usr/bin/kind",
    ] {
        files.remove(unused);
    }
    for name in ["kubeadm", "kubelet", "kubectl"] {
        files.copy(&format!("usr/bin/{name}"), bin.join(name));
    }
    for name in ["passwd", "group"] {
        files.copy(&format!("etc/{name}"), system.join(format!("usr/share/base-passwd/{name}.master")));
    }
    for (path, text) in node_files() {
        files.text(path, text);
    }
    for (link, target) in node_links() {
        files.link(link, target);
    }
    files.text("etc/machine-id", "");
    files.text("kind/version", &format!("v{version}"));
    files.folder("kind/content", 0o755);

    for (name, tag, Recipe { files: inner, config }) in components(version, &bin, &system, progress).await? {
        let archive = scratch.join(format!("{name}.tar"));
        inner.write_archive(&format!("{REPOSITORY}/{name}:{tag}"), config, &archive)?;
        files.copy(&format!("kind/archives/{name}.tar"), archive);
    }
    Ok(Recipe { files, config: json!({}) })
}

/// The images that kubeadm starts, by name and tag.
async fn components(
    version: &str,
    bin: &Path,
    system: &Path,
    progress: &Progress,
) -> Result<Vec<(&'static str, String, Recipe)>> {
    let mut pause = Rootfs::default();
    pause.program("pause", system.join("usr/bin/catatonit"), system)?;
    let pause = Recipe { files: pause, config: json!({"Entrypoint": ["/pause", "-P"], "User": "65535:65535"}) };
    let mut all = vec![
        ("pause", "1".to_owned(), pause),
        ("etcd", format!("v{}", CATALOGUE.etcd.default), etcd(CATALOGUE.etcd.default_origin(), progress).await?),
        (
            "coredns",
            format!("v{}", CATALOGUE.coredns.default),
            coredns(CATALOGUE.coredns.default_origin(), progress).await?,
        ),
    ];
    for name in ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"] {
        let mut files = Rootfs::default();
        files.program(&format!("usr/local/bin/{name}"), bin.join(name), system)?;
        if name == "kube-proxy" {
            add_packet_filter(&mut files, system).context("cannot add iptables to kube-proxy's image")?;
        }
        all.push((name, format!("v{version}"), Recipe { files, config: json!({}) }));
    }
    Ok(all)
}

fn add_packet_filter(files: &mut Rootfs, system: &Path) -> Result<()> {
    for program in ["usr/sbin/xtables-nft-multi", "usr/sbin/nft", "usr/sbin/conntrack"] {
        files.program(program, system.join(program), system)?;
    }
    let extensions = Path::new("usr/lib/x86_64-linux-gnu/xtables");
    files.tree(extensions, &system.join(extensions))?;
    // The `statistic` extension, which spreads a Service over its pods, needs it.
    files.library("libm.so.6", system)?;
    node_links()
        .filter(|(_, target)| target.starts_with("xtables"))
        .for_each(|(link, target)| files.link(link, target));
    Ok(())
}

pub(super) fn node_links() -> impl Iterator<Item = (&'static str, &'static str)> {
    embedded::text("images/node-links.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once(' '))
}

/// By their path in the node.
pub(super) fn node_files() -> Vec<(&'static Path, &'static str)> {
    fn walk(folder: &'static Dir, found: &mut Vec<(&'static Path, &'static str)>) {
        for entry in folder.entries() {
            match entry {
                DirEntry::Dir(inner) => walk(inner, found),
                DirEntry::File(file) => {
                    found.extend(file.path().strip_prefix("images/node").ok().zip(file.contents_utf8()))
                }
            }
        }
    }
    let mut found = Vec::new();
    walk(&embedded::FILES, &mut found);
    found
}
