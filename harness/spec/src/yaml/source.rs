//! Where a file comes from: the user's disk, or the files built into the program.

use crate::problem::suggest;
use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::path::{Component, Path, PathBuf};
use std::{fmt, fs};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// The text of each built-in file, by its path in the repository.
pub type Bundle = BTreeMap<String, &'static str>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Disk(PathBuf),
    Bundled(String),
}

impl Source {
    /// Returns a source against which paths resolve relative to the current folder.
    pub fn command_line() -> Self {
        Self::Disk("command line".into())
    }

    /// Resolves a path that this file contains, relative to this file's folder.
    pub fn resolve(&self, reference: &str) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(path.parent().unwrap_or(path).join(reference)),
            Self::Bundled(path) => {
                let mut resolved = PathBuf::new();
                for part in Path::new(path).with_file_name(reference).components() {
                    if part == Component::ParentDir {
                        resolved.pop();
                    } else {
                        resolved.push(part);
                    }
                }
                Self::Bundled(resolved.to_string_lossy().into_owned())
            }
        }
    }

    /// Like [`Self::resolve`], but a name with no dot or slash means the built-in file `FOLDER/NAME.yaml`, unless a file
    /// of that name is on disk.
    pub(crate) fn resolve_or_built_in(&self, reference: &str, folder: &str) -> Self {
        let resolved = self.resolve(reference);
        let is_on_disk = matches!(&resolved, Self::Disk(path) if path.is_file());
        if is_on_disk || reference.contains(['.', '/']) {
            resolved
        } else {
            Self::Bundled(format!("{folder}/{reference}.yaml"))
        }
    }

    /// Returns the file's text, without a byte order mark and with Unix line endings.
    pub fn read(&self, bundle: &Bundle) -> Result<String, String> {
        match self {
            Self::Disk(path) => read_from_disk(path),
            Self::Bundled(path) => match bundle.get(path) {
                Some(text) => Ok((*text).to_owned()),
                None => Err(missing_built_in_message(Path::new(path), bundle)),
            },
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(path) => path.display().fmt(f),
            Self::Bundled(path) => f.write_str(path),
        }
    }
}

fn read_from_disk(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    match fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)) {
        Ok(bytes) if bytes as u64 > MAX_FILE_BYTES => {
            Err(format!("`{}` is larger than the limit of {} MiB", path.display(), MAX_FILE_BYTES >> 20))
        }
        Ok(_) => Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(missing_file_message(path)),
        Err(error) => Err(format!("cannot read `{}`: {error}", path.display())),
    }
}

fn missing_built_in_message(path: &Path, bundle: &Bundle) -> String {
    let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let name = stem(path);
    let siblings = bundle.keys().map(Path::new).filter(|other| other.parent() == path.parent());
    format!("there is no file or built-in named `{name}`; {}", suggest(&name, siblings.map(stem)))
}

/// Returns a message that `path` does not exist, which suggests a similar name from the same folder.
pub(crate) fn missing_file_message(path: &Path) -> String {
    let mut siblings = Vec::new();
    if let Some(folder) = path.parent()
        // The parent of a bare file name is the empty path, which cannot be listed.
        && let Ok(entries) = fs::read_dir(Path::new(".").join(folder))
    {
        siblings.extend(entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!("there is no file `{}`; {}", path.display(), suggest(&name, siblings))
}
