//! Lists the files of the image that makes and mounts loop disks.

use super::catalogue::Origin;
use super::packages::unpack;
use super::recipes::Recipe;
use super::rootfs::Rootfs;
use crate::host::Progress;
use anyhow::Result;
use serde_json::json;

/// It is part of the image's hash, so that a change to this code rebuilds the image.
pub(super) const SOURCE_CODE: &str = include_str!("disk_tools_recipe.rs");
/// What `fixtures/lab/loop-disk.sh` runs.
const PROGRAMS: &str = "bin/cat bin/cp bin/findmnt bin/mkdir bin/mknod bin/mktemp bin/mount bin/mountpoint bin/nsenter \
                        bin/rm bin/sh bin/sleep bin/sync bin/truncate bin/umount sbin/losetup sbin/mke2fs";

pub(super) async fn recipe(origin: &Origin, progress: &Progress) -> Result<Recipe> {
    let root = unpack(origin, progress).await?;
    let mut files = Rootfs::default();
    for program in PROGRAMS.split_whitespace() {
        files.add_program(program, root.join("usr").join(program).canonicalize()?, &root)?;
    }
    Ok(Recipe { files, config: json!({"Cmd": ["/bin/sh"]}) })
}
