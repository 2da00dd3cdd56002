//! Lists the files of the S3 store's image.

use super::catalogue::Origin;
use super::packages::unpack;
use super::recipes::Recipe;
use super::rootfs::Rootfs;
use crate::host::Progress;
use anyhow::Result;
use serde_json::json;

/// It is part of the image's hash, so that a change to this code rebuilds the image.
pub(super) const SOURCE_CODE: &str = include_str!("s3_recipe.rs");

/// The server and its client have the paths that they have in the official image. Both are statically linked.
pub(super) async fn minio(origin: &Origin, progress: &Progress) -> Result<Recipe> {
    let bin = unpack(origin, progress).await?.join("bin");
    let mut files = Rootfs::default();
    for program in ["minio", "mc"] {
        files.add_copy(&format!("usr/bin/{program}"), bin.join(program));
    }
    files.add_folder("tmp", 0o1777);
    // Both programs keep their settings under the home folder.
    Ok(Recipe { files, config: json!({"Cmd": ["/usr/bin/minio"], "Env": ["PATH=/usr/bin", "HOME=/tmp"]}) })
}
