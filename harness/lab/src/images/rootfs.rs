//! Collects an image's files, and writes them as an archive that Docker and containerd can load.

use super::program::{Dependencies, dependencies};
use crate::docker::RUN_LABEL;
use crate::host::{cache, platform};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tar::{EntryType, Header};

/// The folder in an image that holds its programs' shared libraries.
const LIBRARY_FOLDER: &str = "usr/lib/quorate";

enum Item {
    Folder {
        mode: u32,
    },
    /// A copy of this file on the host.
    Copy(PathBuf),
    Text(String),
    /// A symbolic link to this path.
    Link(PathBuf),
}

/// An image's root file system. Paths in the image are written without a leading `/`.
#[derive(Default)]
pub(super) struct Rootfs {
    items: BTreeMap<PathBuf, Item>,
}

impl Rootfs {
    /// Adds an item, and any of its parent folders that are missing.
    fn add(&mut self, path: impl AsRef<Path>, item: Item) {
        for parent in path.as_ref().ancestors().skip(1).filter(|parent| *parent != Path::new("")) {
            self.items.entry(parent.to_owned()).or_insert(Item::Folder { mode: 0o755 });
        }
        self.items.insert(path.as_ref().to_owned(), item);
    }

    pub fn add_folder(&mut self, path: &str, mode: u32) {
        self.add(path, Item::Folder { mode });
    }

    pub fn add_copy(&mut self, path: &str, from: PathBuf) {
        self.add(path, Item::Copy(from));
    }

    /// Adds a file that contains `text`. The file is executable if `text` starts with `#!`.
    pub fn add_text(&mut self, path: impl AsRef<Path>, text: &str) {
        self.add(path, Item::Text(text.to_owned()));
    }

    pub fn add_link(&mut self, path: &str, target: &str) {
        self.add(path, Item::Link(target.into()));
    }

    /// Removes the item at `path`, and everything under it.
    pub fn remove(&mut self, path: &str) {
        self.items.retain(|item_path, _| !item_path.starts_with(path));
    }

    /// Copies everything under the host's folder `from` to `path`.
    pub fn add_tree(&mut self, path: &Path, from: &Path) -> io::Result<()> {
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let path = path.join(entry.file_name());
            let kind = entry.file_type()?;
            if kind.is_dir() {
                let permissions = entry.metadata()?.permissions().mode() & 0o7777;
                self.add_folder(&path.to_string_lossy(), permissions | 0o755);
                self.add_tree(&path, &entry.path())?;
            } else if kind.is_symlink() {
                self.add(path, Item::Link(fs::read_link(entry.path())?));
            } else if kind.is_file() {
                self.add(path, Item::Copy(entry.path()));
            }
        }
        Ok(())
    }

    /// Copies the program `from` to `path`. Its dynamic loader and shared libraries are copied from under `sysroot`.
    pub fn add_program(&mut self, path: &str, from: PathBuf, sysroot: &Path) -> Result<()> {
        let Dependencies { loader, libraries } =
            dependencies(&from).with_context(|| format!("cannot read the program {}", from.display()))?;
        self.add_copy(path, from);
        if let Some(loader) = loader {
            let name = loader.rsplit('/').next().unwrap_or_default();
            self.add_copy(loader.trim_start_matches('/'), find_library(name, sysroot)?);
        }
        libraries.iter().try_for_each(|name| self.add_library(name, sysroot))
    }

    /// Copies a shared library from under `sysroot`, with the libraries that it depends on.
    pub fn add_library(&mut self, name: &str, sysroot: &Path) -> Result<()> {
        let path = format!("{LIBRARY_FOLDER}/{name}");
        if self.items.contains_key(Path::new(&path)) {
            return Ok(());
        }
        self.add_program(&path, find_library(name, sysroot)?, sysroot)
    }

    /// Writes the files as a one-layer image, in the format of `docker save`. `config` holds the image's settings, such as
    /// `Entrypoint`.
    pub fn write_archive(&self, name: &str, mut config: Value, destination: &Path) -> Result<()> {
        let mut layer = tempfile::tempfile_in(destination.parent().unwrap_or(destination))?;
        self.write_layer(&layer)?;
        layer.rewind()?;
        let digest = cache::sha256(&layer)?;
        layer.rewind()?;

        let mut environment = vec!["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin".to_owned()];
        if self.items.contains_key(Path::new(LIBRARY_FOLDER)) {
            environment.push(format!("LD_LIBRARY_PATH=/{LIBRARY_FOLDER}"));
        }
        config["Env"] = environment.into();
        config["Labels"] = json!({RUN_LABEL: "image-cache"});
        let image = json!({
            "architecture": platform::IMAGE_ARCHITECTURE,
            "os": "linux",
            "created": jiff::Timestamp::now().to_string(),
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
        });
        let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);

        let mut archive = tar::Builder::new(File::create(destination)?);
        for (path, text) in [("manifest.json", manifest.to_string()), ("config.json", image.to_string())] {
            archive.append_data(&mut header(EntryType::Regular, 0o644, text.len() as u64), path, text.as_bytes())?;
        }
        archive.append_data(&mut header(EntryType::Regular, 0o644, layer.metadata()?.len()), "layer.tar", layer)?;
        Ok(archive.finish()?)
    }

    fn write_layer(&self, destination: &File) -> Result<()> {
        let mut layer = tar::Builder::new(BufWriter::with_capacity(256 * 1024, destination));
        for (path, item) in &self.items {
            match item {
                Item::Folder { mode } => {
                    layer.append_data(&mut header(EntryType::Directory, *mode, 0), path, io::empty())?;
                }
                Item::Link(target) => layer.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?,
                Item::Text(text) => {
                    let is_executable = text.starts_with("#!");
                    layer.append_data(&mut file_header(is_executable, text.len() as u64), path, text.as_bytes())?;
                }
                Item::Copy(from) => {
                    let source = File::open(from).with_context(|| format!("cannot read {}", from.display()))?;
                    let metadata = source.metadata()?;
                    let is_executable = metadata.permissions().mode() & 0o100 != 0;
                    layer.append_data(&mut file_header(is_executable, metadata.len()), path, source)?;
                }
            }
        }
        let mut writer = layer.into_inner()?;
        Ok(writer.flush()?)
    }
}

fn file_header(is_executable: bool, size: u64) -> Header {
    header(EntryType::Regular, if is_executable { 0o755 } else { 0o644 }, size)
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(1);
    header
}

fn find_library(library: &str, sysroot: &Path) -> Result<PathBuf> {
    let triplet = format!("{}-linux-gnu", std::env::consts::ARCH);
    let folders = [&format!("usr/lib/{triplet}"), &format!("lib/{triplet}"), "usr/lib64", "lib64", "usr/lib"];
    let found = folders.iter().map(|folder| sysroot.join(folder).join(library)).find(|path| path.exists());
    found.with_context(|| format!("there is no library {library} under {}", sysroot.display()))
}
