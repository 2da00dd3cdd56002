//! Scripts that damage a stopped member's files, and that check the damage.

use crate::backend::{CommandLine, DATA_FOLDER, Processes, Shell};
use crate::host::command::quote;
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use quorate_spec::DataFile;

/// A member's data folder and its write-ahead log's folder, each quoted for a shell.
pub(in crate::faults) struct DataFolders {
    pub data: String,
    pub wal: String,
}

impl DataFolders {
    pub fn of(command: &CommandLine) -> Self {
        let data = command.value("--data-dir").unwrap_or(DATA_FOLDER);
        let wal = command.value("--wal-dir").map_or(format!("{data}/member/wal"), str::to_owned);
        Self { data: quote(data), wal: quote(&wal) }
    }

    /// Finds the folders from the files that the processes have open. The paths lead through a process's root, so they
    /// work only while that process exists.
    pub async fn opened_by(processes: &Processes) -> Result<Self> {
        let script = format!(
            "for id in {}; do for fd in /proc/$id/fd/*; do echo /proc/$id/root$(readlink $fd); done; done",
            processes.ids
        );
        let paths = processes.shell.run(&script).await?;
        let data = paths.lines().find_map(|path| path.strip_suffix("/member/snap/db"));
        let wal_file = paths.lines().find(|path| path.ends_with(".wal"));
        let wal = wal_file.and_then(|path| path.rsplit_once('/')).map(|(folder, _)| folder);
        Ok(Self {
            data: quote(data.context("it has no database open")?),
            wal: quote(wal.context("it has no log open")?),
        })
    }

    pub fn delete_script(&self) -> String {
        format!("rm -rf {} {}", self.data, self.wal)
    }

    fn database(&self) -> String {
        format!("{}/member/snap/db", self.data)
    }
}

/// What is done to a member's data.
pub(super) enum Damage {
    Wipe,
    /// Makes a file unreadable, by writing `noise` over a part that etcd checks.
    Overwrite {
        file: DataFile,
        noise: Vec<u8>,
    },
    /// Flips one bit of this text, wherever the database has it.
    FlipText(String),
}

/// The part of a file that [`Damage::Overwrite`] replaces.
struct Region {
    /// A shell expression for the file's path.
    path: String,
    offset: usize,
}

impl Damage {
    pub fn overwrite(file: DataFile) -> Self {
        let length = match file {
            DataFile::Db => 2 * 4096,
            DataFile::Wal => 4,
        };
        Self::Overwrite { file, noise: (0..length).map(|_| rand::random()).collect() }
    }

    pub async fn apply(&self, shell: &dyn Shell, folders: &DataFolders) -> Result<()> {
        let DataFolders { data, wal } = folders;
        let script = match self {
            Self::Wipe => format!("ls {} >/dev/null; rm -rf {wal}/* {data}/member", folders.database()),
            Self::Overwrite { file, noise } => {
                let Region { path, offset } = Region::of(*file, folders);
                let noise = BASE64_STANDARD.encode(noise);
                format!(
                    "file={path}; [ -s $file ]; echo {noise} | base64 -d | dd of=$file bs=1 seek={offset} conv=notrunc"
                )
            }
            Self::FlipText(text) => {
                ensure!(flip_text(shell, folders, text).await? > 0, "the database does not hold `{text}`");
                return Ok(());
            }
        };
        shell.run(&script).await.map(drop)
    }

    /// Reads the files, and returns the evidence that they are damaged.
    pub async fn prove(&self, shell: &dyn Shell, folders: &DataFolders) -> Result<String> {
        match self {
            Self::Wipe => {
                let listed = shell.run(&format!("ls {} 2>/dev/null || true", folders.database())).await?;
                ensure!(listed.trim().is_empty(), "the database is still there");
                Ok("the database is gone".to_owned())
            }
            Self::Overwrite { file, noise } => {
                let Region { path, offset } = Region::of(*file, folders);
                let read = format!("dd if=$file bs=1 skip={offset} count={} 2>/dev/null | base64", noise.len());
                let output = shell.run(&format!("file={path}; echo ${{file##*/}}; {read}")).await?;
                let mut lines = output.lines();
                let name = lines.next().unwrap_or_default();
                ensure!(lines.collect::<String>() == BASE64_STANDARD.encode(noise), "{name} has not changed");
                Ok(format!("{name} has changed"))
            }
            Self::FlipText(text) => {
                let copies = last_bytes_of(shell, folders, &flipped(text)).await?.len();
                ensure!(copies > 0, "no copy of the text has changed");
                Ok(format!("{copies} copies of the text have changed"))
            }
        }
    }
}

impl Region {
    fn of(file: DataFile, folders: &DataFolders) -> Self {
        match file {
            // The database begins with two copies of its header.
            DataFile::Db => Self { path: folders.database(), offset: 0 },
            // This offset is inside the first record of the latest WAL file, after the record's length. etcd would
            // treat a damaged length as a torn write, and would truncate the log there.
            DataFile::Wal => Self { path: format!("$(ls {}/*.wal | tail -n 1)", folders.wal), offset: 40 },
        }
    }
}

/// Returns `text` with the last bit of its last character flipped. Validation allows only ASCII.
pub(super) fn flipped(text: &str) -> String {
    let (start, last) = text.split_at(text.len() - 1);
    format!("{start}{}", char::from(last.as_bytes()[0] ^ 1))
}

/// Replaces each copy of `text` in the database by [`flipped`]. Returns the number of copies.
pub(super) async fn flip_text(shell: &dyn Shell, folders: &DataFolders, text: &str) -> Result<usize> {
    let database = folders.database();
    let byte = text.as_bytes()[text.len() - 1] ^ 1;
    let write =
        |offset| format!("printf '\\{byte:03o}' | dd of={database} bs=1 seek={offset} conv=notrunc 2>/dev/null");
    let writes: Vec<String> = last_bytes_of(shell, folders, text).await?.into_iter().map(write).collect();
    shell.run(&format!("true\n{}", writes.join("\n"))).await?;
    Ok(writes.len())
}

/// Returns the offset of the last byte of each copy of `text` in the database.
async fn last_bytes_of(shell: &dyn Shell, folders: &DataFolders, text: &str) -> Result<Vec<usize>> {
    let found = shell.run(&format!("strings -t d {} | grep -F -e {} || true", folders.database(), quote(text))).await?;
    Ok(found.lines().flat_map(|line| last_bytes_in_line(line, text)).collect())
}

/// Like [`last_bytes_of`], for one line of `strings -t d`. Such a line has an offset, and then the string at that
/// offset.
fn last_bytes_in_line(line: &str, text: &str) -> Vec<usize> {
    let Some((offset, string)) = line.trim_start().split_once(' ') else { return Vec::new() };
    let Ok(offset) = offset.parse::<usize>() else { return Vec::new() };
    string.match_indices(text).map(|(start, _)| offset + start + text.len() - 1).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_copy_of_a_text_is_found_by_its_last_byte() {
        assert_eq!(super::last_bytes_in_line("   4100 *precious precious", "precious"), [4108, 4117]);
    }
}
