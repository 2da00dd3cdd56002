//! Damage to the end of a file, as a disk leaves that loses power before it has stored what it acknowledged.

use super::files::DataFolders;
use crate::backend::Shell;
use anyhow::{Context, Result, ensure};
use std::sync::OnceLock;

const SECTOR: u64 = 512;
/// The start of a log file has the member's identity, and is no part of its tail.
const FEWEST_SECTORS: u64 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum TailLoss {
    /// The log's last file ends in the middle of its last but one sector.
    TruncateWal,
    /// The log's last but one sector is zeros, although the last sector was written.
    TearWal,
    /// The latest snapshot file is half as long.
    TruncateSnapshot,
}

/// The damage to one member's file.
#[derive(Default)]
pub(super) struct Tail {
    /// The first byte that is lost.
    from: OnceLock<u64>,
}

impl TailLoss {
    /// Returns a script that sets `$file`.
    fn find_file(self, DataFolders { data, wal }: &DataFolders) -> String {
        let (pattern, missing) = match self {
            TailLoss::TruncateWal | TailLoss::TearWal => (format!("{wal}/*.wal"), "it has no log"),
            TailLoss::TruncateSnapshot => (
                format!("{data}/member/snap/*.snap"),
                "it has no snapshot file yet; lower --snapshot-count, or write more",
            ),
        };
        format!("file=$(ls {pattern} 2>/dev/null | tail -n 1); [ -n \"$file\" ] || {{ echo '{missing}'; exit 1; }}")
    }
}

impl Tail {
    pub async fn lose(&self, loss: TailLoss, shell: &dyn Shell, folders: &DataFolders) -> Result<()> {
        let find_file = loss.find_file(folders);
        let number_from =
            async |script: &str| anyhow::Ok(shell.run(&format!("{find_file}\n{script}")).await?.trim().parse()?);
        let from: u64 = if loss == TailLoss::TruncateSnapshot {
            number_from("echo $(($(stat -c %s \"$file\") / 2))").await?
        } else {
            let sectors: u64 = number_from(COUNT_WRITTEN_SECTORS).await?;
            ensure!(sectors >= FEWEST_SECTORS, "its log is too short to lose its tail; write some data first");
            (sectors - 2) * SECTOR + if loss == TailLoss::TruncateWal { SECTOR / 2 } else { 0 }
        };
        let damage = match loss {
            TailLoss::TruncateWal | TailLoss::TruncateSnapshot => format!("truncate -s {from} \"$file\""),
            TailLoss::TearWal => {
                format!("dd if=/dev/zero of=\"$file\" bs={SECTOR} seek={} count=1 conv=notrunc", from / SECTOR)
            }
        };
        shell.run(&format!("{find_file}\n{damage}")).await?;
        self.from.get_or_init(|| from);
        Ok(())
    }

    /// Reads the file, and returns the evidence that it is damaged.
    pub async fn prove(&self, loss: TailLoss, shell: &dyn Shell, folders: &DataFolders) -> Result<String> {
        let from = self.from.get().context("no file has changed")?;
        let count_left = format!("dd if=\"$file\" bs=1 skip={from} count={SECTOR} 2>/dev/null | tr -d '\\0' | wc -c");
        let output = shell.run(&format!("{}\necho ${{file##*/}} $({count_left})", loss.find_file(folders))).await?;
        let name = output.trim().strip_suffix(" 0").context("the file's tail is still there")?;
        Ok(match loss {
            TailLoss::TruncateWal | TailLoss::TruncateSnapshot => format!("{name} ends at byte {from}"),
            TailLoss::TearWal => format!("{name} has a sector of zeros at byte {from}"),
        })
    }
}

/// Prints how many sectors of `$file` have been written. etcd allocates a log file in advance, so the rest is zeros, and
/// halving finds where those begin. It reads 64 KiB at each place, so that zeros inside a value rarely mislead it.
const COUNT_WRITTEN_SECTORS: &str = r#"low=0 high=$((($(stat -c %s "$file") + 511) / 512))
while [ $low -lt $high ]; do
  middle=$(((low + high) / 2))
  if [ $(dd if="$file" bs=512 skip=$middle count=128 2>/dev/null | tr -d '\0' | wc -c) = 0 ]; then high=$middle; else low=$((middle + 1)); fi
done
echo $low"#;
