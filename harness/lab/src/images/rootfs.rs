//! An image's files, and the archive that Docker and containerd load it from.

use super::program::needs;
use crate::docker::RUN_LABEL;
use crate::host::cache;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tar::{EntryType, Header};

const LIBRARIES: &str = "usr/lib/quorate";

enum Item {
    Folder { mode: u32 },
    Copy(PathBuf),
    Text(String),
    Link(PathBuf),
}

#[derive(Default)]
pub(super) struct Rootfs(BTreeMap<PathBuf, Item>);

impl Rootfs {
    fn add(&mut self, path: impl AsRef<Path>, item: Item) {
        for parent in path.as_ref().ancestors().skip(1).filter(|parent| *parent != Path::new("")) {
            self.0.entry(parent.to_owned()).or_insert(Item::Folder { mode: 0o755 });
        }
        self.0.insert(path.as_ref().to_owned(), item);
    }

    pub fn folder(&mut self, path: &str, mode: u32) {
        self.add(path, Item::Folder { mode });
    }

    pub fn copy(&mut self, path: &str, from: PathBuf) {
        self.add(path, Item::Copy(from));
    }

    /// A text that starts with `#!` is executable.
    pub fn text(&mut self, path: impl AsRef<Path>, text: &str) {
        self.add(path, Item::Text(text.to_owned()));
    }

    pub fn link(&mut self, path: &str, target: &str) {
        self.add(path, Item::Link(target.into()));
    }

    pub fn remove(&mut self, prefix: &str) {
        self.0.retain(|path, _| !path.starts_with(prefix));
    }

    /// Everything under `from`, at `path`.
    pub fn tree(&mut self, path: &Path, from: &Path) -> io::Result<()> {
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let (path, kind) = (path.join(entry.file_name()), entry.file_type()?);
            if kind.is_dir() {
                self.folder(&path.to_string_lossy(), entry.metadata()?.permissions().mode() & 0o7777 | 0o755);
                self.tree(&path, &entry.path())?;
            } else if kind.is_symlink() {
                self.add(path, Item::Link(fs::read_link(entry.path())?));
            } else if kind.is_file() {
                self.add(path, Item::Copy(entry.path()));
            }
        }
        Ok(())
    }

    /// A program, with the loader and libraries that it needs from the system at `system`.
    pub fn program(&mut self, path: &str, from: PathBuf, system: &Path) -> Result<()> {
        let (loader, libraries) =
            needs(&from).with_context(|| format!("cannot read the program {}", from.display()))?;
        self.copy(path, from);
        if let Some(loader) = loader {
            let name = loader.rsplit('/').next().unwrap_or_default();
            self.copy(loader.trim_start_matches('/'), locate(name, system)?);
        }
        libraries.iter().try_for_each(|name| self.library(name, system))
    }

    pub fn library(&mut self, name: &str, system: &Path) -> Result<()> {
        let path = format!("{LIBRARIES}/{name}");
        if self.0.contains_key(Path::new(&path)) {
            return Ok(());
        }
        self.program(&path, locate(name, system)?, system)
    }

    /// Writes a one-layer image in the format of `docker save`. `config` has fields such as `Entrypoint`.
    pub fn write_archive(&self, name: &str, mut config: Value, to: &Path) -> Result<()> {
        let mut layer = tempfile::tempfile_in(to.parent().unwrap_or(to))?;
        self.write_layer(&layer)?;
        layer.rewind()?;
        let digest = cache::sha256(&layer)?;
        layer.rewind()?;

        let mut environment = vec!["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin".to_owned()];
        environment.extend(self.0.contains_key(Path::new(LIBRARIES)).then(|| format!("LD_LIBRARY_PATH=/{LIBRARIES}")));
        config["Env"] = environment.into();
        config["Labels"] = json!({RUN_LABEL: "image-cache"});
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let rootfs = json!({"type": "layers", "diff_ids": [format!("sha256:{digest}")]});
        let created = jiff::Timestamp::now().to_string();
        let image = json!({"architecture": architecture, "os": "linux", "created": created, "config": config, "rootfs": rootfs});
        let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);

        let mut archive = tar::Builder::new(File::create(to)?);
        for (path, text) in [("manifest.json", manifest.to_string()), ("config.json", image.to_string())] {
            archive.append_data(&mut header(EntryType::Regular, 0o644, text.len() as u64), path, text.as_bytes())?;
        }
        archive.append_data(&mut header(EntryType::Regular, 0o644, layer.metadata()?.len()), "layer.tar", layer)?;
        Ok(archive.finish()?)
    }

    fn write_layer(&self, to: &File) -> Result<()> {
        let mut layer = tar::Builder::new(BufWriter::with_capacity(1 << 18, to));
        let file =
            |executable: bool, size: u64| header(EntryType::Regular, if executable { 0o755 } else { 0o644 }, size);
        for (path, item) in &self.0 {
            match item {
                Item::Folder { mode } => {
                    layer.append_data(&mut header(EntryType::Directory, *mode, 0), path, io::empty())?
                }
                Item::Link(target) => layer.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?,
                Item::Text(text) => {
                    layer.append_data(&mut file(text.starts_with("#!"), text.len() as u64), path, text.as_bytes())?
                }
                Item::Copy(from) => {
                    let source = File::open(from).with_context(|| format!("cannot read {}", from.display()))?;
                    let metadata = source.metadata()?;
                    layer.append_data(
                        &mut file(metadata.permissions().mode() & 0o100 != 0, metadata.len()),
                        path,
                        source,
                    )?;
                }
            }
        }
        Ok(layer.into_inner()?.into_inner().map(drop).map_err(io::IntoInnerError::into_error)?)
    }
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

fn locate(library: &str, system: &Path) -> Result<PathBuf> {
    let triplet = format!("{}-linux-gnu", std::env::consts::ARCH);
    let folders = [&format!("usr/lib/{triplet}"), &format!("lib/{triplet}"), "usr/lib64", "lib64", "usr/lib"];
    let found = folders.iter().map(|folder| system.join(folder).join(library)).find(|path| path.exists());
    found.with_context(|| format!("there is no library {library} under {}", system.display()))
}
