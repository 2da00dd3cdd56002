//! Where a file comes from: the user's disk, or the files built into the program.

use crate::problem::suggest;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::{fmt, fs};

const MOST_BYTES: u64 = 4 << 20;

/// The built-in files, by their path in the repository.
pub type Bundle = BTreeMap<String, &'static str>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Disk(PathBuf),
    Bundled(String),
}

impl Source {
    /// What paths on the command line are relative to.
    pub fn command_line() -> Self {
        Self::Disk("command line".into())
    }

    /// The file that `reference` means when this one names it.
    pub fn beside(&self, reference: &str) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(path.parent().unwrap_or(path).join(reference)),
            Self::Bundled(path) => {
                let mut resolved = PathBuf::new();
                for part in Path::new(path).with_file_name(reference).components() {
                    match part {
                        Component::ParentDir => drop(resolved.pop()),
                        part => resolved.push(part),
                    }
                }
                Self::Bundled(resolved.to_string_lossy().into_owned())
            }
        }
    }

    /// Like [`Self::beside`], but a bare name with no dot or slash is the built-in file `folder/name.extension`.
    pub(crate) fn named(&self, reference: &str, folder: &str, extension: &str) -> Self {
        let beside = self.beside(reference);
        let exists = matches!(&beside, Self::Disk(path) if path.is_file());
        if exists || reference.contains(['.', '/']) {
            beside
        } else {
            Self::Bundled(format!("{folder}/{reference}.{extension}"))
        }
    }

    /// The text, without a byte order mark and with Unix line ends.
    pub fn read(&self, bundle: &Bundle) -> Result<String, String> {
        let path = match self {
            Self::Bundled(path) => {
                return bundle.get(path).map(|text| (*text).to_owned()).ok_or_else(|| unknown(path, bundle));
            }
            Self::Disk(path) => path,
        };
        let mut text = String::new();
        match fs::File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_string(&mut text)) {
            Ok(bytes) if bytes as u64 > MOST_BYTES => {
                Err(format!("`{self}` is larger than the limit of {} MiB", MOST_BYTES >> 20))
            }
            Ok(_) => Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(missing(path)),
            Err(error) => Err(format!("cannot read `{self}`: {error}")),
        }
    }
}

fn unknown(path: &str, bundle: &Bundle) -> String {
    let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let path = Path::new(path);
    let siblings = bundle.keys().map(Path::new).filter(|other| other.parent() == path.parent()).map(stem);
    format!("there is no file or built-in named `{}`; {}", stem(path), suggest(&stem(path), siblings))
}

pub(crate) fn missing(path: &Path) -> String {
    let entries = path.parent().and_then(|folder| fs::read_dir(Path::new(".").join(folder)).ok());
    let siblings =
        entries.into_iter().flatten().flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let advice = suggest(&path.file_name().unwrap_or_default().to_string_lossy(), siblings);
    format!("there is no file `{}`; {advice}", path.display())
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(path) => path.display().fmt(f),
            Self::Bundled(path) => f.write_str(path),
        }
    }
}
