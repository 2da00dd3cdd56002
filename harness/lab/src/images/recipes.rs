//! Lists the files and settings of each image that Quorate builds.

use super::catalogue::{CATALOGUE, Origin};
use super::packages::unpack;
use super::rootfs::Rootfs;
use super::{OWN_PROGRAMS, REPOSITORY, program};
use crate::host::platform::RUNNING_PROGRAM;
use crate::host::{Progress, command, embedded};
use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry};
use serde_json::{Value, json};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::process::Command;

/// It is part of every image's hash, so that a change to this code rebuilds the images.
pub(super) const SOURCE_CODE: &str = concat!(include_str!("recipes.rs"), include_str!("rootfs.rs"));
/// The parts of the node's packages that are left out of its image.
const UNUSED_NODE_PATHS: [&str; 8] = [
    "dev",
    "var/cache",
    "var/lib/apt",
    "etc/apt",
    "usr/share/doc",
    "usr/share/man",
    "usr/share/locale",
    "usr/bin/kind",
];

pub(super) struct Recipe {
    pub files: Rootfs,
    /// The image's settings, such as `Entrypoint`.
    pub config: Value,
}

/// The location of some unpacked packages on this machine.
struct Unpacked {
    /// The folder that holds the packages' programs.
    bin: PathBuf,
    /// The root folder under which those programs' shared libraries are found.
    sysroot: PathBuf,
}

async fn unpack_programs(origin: &Origin, progress: &Progress) -> Result<Unpacked> {
    let root = unpack(origin, progress).await?;
    Ok(match origin {
        Origin::Debian { .. } => Unpacked { bin: root.join("usr/bin"), sysroot: root },
        // Conda packages have no C library, so they use the one from the tools' Debian packages.
        Origin::Conda(_) => {
            Unpacked { bin: root.join("bin"), sysroot: unpack(CATALOGUE.tools.default_origin(), progress).await? }
        }
    })
}

/// Like the official etcd image, this image has no shell.
pub(super) async fn etcd(origin: &Origin, progress: &Progress) -> Result<Recipe> {
    let Unpacked { bin, sysroot } = unpack_programs(origin, progress).await?;
    let mut files = Rootfs::default();
    files.add_program("usr/local/bin/etcd", bin.join("etcd"), &sysroot)?;
    for tool in ["etcdctl", "etcdutl"] {
        if bin.join(tool).exists() {
            files.add_program(&format!("usr/local/bin/{tool}"), bin.join(tool), &sysroot)?;
        }
    }
    files.add_folder("tmp", 0o1777);
    Ok(Recipe { files, config: json!({"Cmd": ["/usr/local/bin/etcd"]}) })
}

pub(super) async fn coredns(origin: &Origin, progress: &Progress) -> Result<Recipe> {
    let Unpacked { bin, sysroot } = unpack_programs(origin, progress).await?;
    let mut files = Rootfs::default();
    files.add_program("coredns", bin.join("coredns"), &sysroot)?;
    Ok(Recipe { files, config: json!({"Entrypoint": ["/coredns"]}) })
}

pub(super) async fn api_server(origin: &Origin, progress: &Progress) -> Result<Recipe> {
    let Unpacked { bin, sysroot } = unpack_programs(origin, progress).await?;
    let mut files = Rootfs::default();
    files.add_program("usr/local/bin/kube-apiserver", bin.join("kube-apiserver"), &sysroot)?;
    Ok(Recipe { files, config: json!({}) })
}

pub(super) async fn tools(origin: &Origin, progress: &Progress) -> Result<Recipe> {
    let Unpacked { bin, sysroot } = unpack_programs(origin, progress).await?;
    let mut files = Rootfs::default();
    let applets = command::output(Command::new(bin.join("busybox")).arg("--list"), Duration::from_secs(30)).await?;
    for applet in applets.lines() {
        files.add_link(&format!("bin/{applet}"), "busybox");
    }
    files.add_copy("bin/busybox", bin.join("busybox"));
    for program in ["usr/sbin/nft", "usr/bin/strace"] {
        files.add_program(program, sysroot.join(program), &sysroot)?;
    }
    files.add_folder("tmp", 0o1777);
    Ok(Recipe { files, config: json!({"Cmd": ["/bin/sh"]}) })
}

/// Returns an image of the running program, with a link to it for each of [`OWN_PROGRAMS`].
///
/// Every program that can run a scenario contains the code of all of those. An installed `quorate` therefore needs no
/// checkout, compiler or download to build this image.
pub(super) fn own_programs(scratch: &Path) -> Result<Recipe> {
    let stripped_copy = scratch.join("program");
    let mut file = std::fs::File::options().create_new(true).write(true).mode(0o755).open(&stripped_copy)?;
    std::io::copy(&mut program::stripped(Path::new(RUNNING_PROGRAM))?, &mut file)?;
    let mut files = Rootfs::default();
    // The first call adds the program's libraries. The second replaces the program itself with the smaller copy.
    files.add_program("quorate", RUNNING_PROGRAM.into(), Path::new("/"))?;
    files.add_copy("quorate", stripped_copy);
    for name in OWN_PROGRAMS {
        files.add_link(name, "quorate");
    }
    Ok(Recipe { files, config: json!({"Entrypoint": [format!("/{}", OWN_PROGRAMS[0])]}) })
}

/// Returns a kind node that holds the control plane's images as archives, which `preload.sh` later imports into
/// containerd. The archives are written to `scratch`.
pub(super) async fn node(version: &str, origin: &Origin, scratch: &Path, progress: &Progress) -> Result<Recipe> {
    let (debian, kubernetes) = tokio::try_join!(unpack(&CATALOGUE.node, progress), unpack_programs(origin, progress))?;
    let mut files = Rootfs::default();
    files.add_tree(Path::new(""), &debian)?;
    for path in UNUSED_NODE_PATHS {
        files.remove(path);
    }
    for name in ["kubeadm", "kubelet", "kubectl"] {
        files.add_copy(&format!("usr/bin/{name}"), kubernetes.bin.join(name));
    }
    for name in ["passwd", "group"] {
        files.add_copy(&format!("etc/{name}"), debian.join(format!("usr/share/base-passwd/{name}.master")));
    }
    for (path, text) in node_files() {
        files.add_text(path, text);
    }
    for (link, target) in node_links() {
        files.add_link(link, target);
    }
    files.add_text("etc/machine-id", "");
    files.add_text("kind/version", &format!("v{version}"));
    files.add_folder("kind/content", 0o755);

    for PreloadedImage { name, tag, recipe } in kubeadm_images(version, &kubernetes.bin, &debian, progress).await? {
        let archive = scratch.join(format!("{name}.tar"));
        recipe.files.write_archive(&format!("{REPOSITORY}/{name}:{tag}"), recipe.config, &archive)?;
        files.add_copy(&format!("kind/archives/{name}.tar"), archive);
    }
    Ok(Recipe { files, config: json!({}) })
}

/// An image that is stored inside the node image.
struct PreloadedImage {
    name: &'static str,
    tag: String,
    recipe: Recipe,
}

/// Returns the images that kubeadm starts. `bin` holds the Kubernetes programs, and `sysroot` their libraries.
async fn kubeadm_images(version: &str, bin: &Path, sysroot: &Path, progress: &Progress) -> Result<Vec<PreloadedImage>> {
    let mut images = vec![
        PreloadedImage { name: "pause", tag: "1".to_owned(), recipe: pause(sysroot)? },
        PreloadedImage {
            name: "etcd",
            tag: format!("v{}", CATALOGUE.etcd.default),
            recipe: etcd(CATALOGUE.etcd.default_origin(), progress).await?,
        },
        PreloadedImage {
            name: "coredns",
            tag: format!("v{}", CATALOGUE.coredns.default),
            recipe: coredns(CATALOGUE.coredns.default_origin(), progress).await?,
        },
    ];
    for name in ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"] {
        let mut files = Rootfs::default();
        files.add_program(&format!("usr/local/bin/{name}"), bin.join(name), sysroot)?;
        if name == "kube-proxy" {
            add_iptables(&mut files, sysroot).context("cannot add iptables to kube-proxy's image")?;
        }
        images.push(PreloadedImage { name, tag: format!("v{version}"), recipe: Recipe { files, config: json!({}) } });
    }
    Ok(images)
}

fn pause(sysroot: &Path) -> Result<Recipe> {
    let mut files = Rootfs::default();
    files.add_program("pause", sysroot.join("usr/bin/catatonit"), sysroot)?;
    Ok(Recipe { files, config: json!({"Entrypoint": ["/pause", "-P"], "User": "65535:65535"}) })
}

fn add_iptables(files: &mut Rootfs, sysroot: &Path) -> Result<()> {
    for program in ["usr/sbin/xtables-nft-multi", "usr/sbin/nft", "usr/sbin/conntrack"] {
        files.add_program(program, sysroot.join(program), sysroot)?;
    }
    let extensions = Path::new("usr/lib/x86_64-linux-gnu/xtables");
    files.add_tree(extensions, &sysroot.join(extensions))?;
    // kube-proxy balances a Service over its pods with the `statistic` extension, which needs libm.
    files.add_library("libm.so.6", sysroot)?;
    for (link, target) in node_links().filter(|(_, target)| target.starts_with("xtables")) {
        files.add_link(link, target);
    }
    Ok(())
}

/// Returns the path and the target of each symbolic link in `fixtures/images/node-links.txt`.
pub(super) fn node_links() -> impl Iterator<Item = (&'static str, &'static str)> {
    embedded::text("images/node-links.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once(' '))
}

/// Returns each file under `fixtures/images/node`, as its path in the node and its content.
pub(super) fn node_files() -> Vec<(&'static Path, &'static str)> {
    fn collect(folder: &'static Dir, files: &mut Vec<(&'static Path, &'static str)>) {
        for entry in folder.entries() {
            match entry {
                DirEntry::Dir(subfolder) => collect(subfolder, files),
                DirEntry::File(file) => {
                    if let Ok(path) = file.path().strip_prefix("images/node")
                        && let Some(content) = file.contents_utf8()
                    {
                        files.push((path, content));
                    }
                }
            }
        }
    }
    let mut files = Vec::new();
    collect(&embedded::FILES, &mut files);
    files
}
