//! Lists the files of the S3 store's image.

use super::catalogue::{CATALOGUE, Origin};
use super::packages::unpack;
use super::recipes::Recipe;
use super::rootfs::Rootfs;
use crate::host::Progress;
use anyhow::Result;
use serde_json::json;

/// It is part of the image's hash, so that a change to this code rebuilds the image.
pub(super) const SOURCE_CODE: &str = include_str!("s3_recipe.rs");

/// The server and its client have the paths that they have in the official image.
pub(super) async fn minio(origin: &Origin, progress: &Progress) -> Result<Recipe> {
    let bin = unpack(origin, progress).await?.join("bin");
    // `mc` needs a dynamic loader, which conda packages lack.
    let sysroot = unpack(CATALOGUE.tools.default_origin(), progress).await?;
    let mut files = Rootfs::default();
    for program in ["minio", "mc"] {
        files.add_program(&format!("usr/bin/{program}"), bin.join(program), &sysroot)?;
    }
    files.add_folder("tmp", 0o1777);
    Ok(Recipe { files, config: json!({"Cmd": ["/usr/bin/minio"]}) })
}
