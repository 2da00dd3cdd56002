//! The cache folder, which is kept between runs, and the file locks that let several processes share it.

use anyhow::{Context, Result};
use aws_lc_rs::digest;
use std::fs::{self, File, TryLockError};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Returns `$QUORATE_CACHE`, or else the folder `quorate` in the user's cache folder.
pub fn root() -> Result<PathBuf> {
    let path = match std::env::var_os("QUORATE_CACHE") {
        Some(path) => PathBuf::from(path),
        None => dirs::cache_dir().context("there is no home folder to cache in; set QUORATE_CACHE")?.join("quorate"),
    };
    Ok(std::path::absolute(path)?)
}

/// Returns the path of a folder in the cache, and creates the folder if it is missing.
pub(crate) fn folder(name: &str) -> Result<PathBuf> {
    let path = root()?.join(name);
    fs::create_dir_all(&path)
        .with_context(|| format!("cannot create {}; set QUORATE_CACHE to use another folder", path.display()))?;
    Ok(path)
}

/// A lock between processes. It is released when this value is dropped or the process ends.
pub struct Lock(#[expect(dead_code, reason = "closing the file releases the lock")] File);

#[derive(Clone, Copy)]
pub(crate) enum LockMode {
    Shared,
    Exclusive,
}

/// Returns the lock, or `None` if it is already held in a conflicting mode.
pub(crate) fn try_lock(name: &str, mode: LockMode) -> Result<Option<Lock>> {
    let path = folder("locks")?.join(name);
    let file = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
    let attempt = match mode {
        LockMode::Shared => file.try_lock_shared(),
        LockMode::Exclusive => file.try_lock(),
    };
    match attempt {
        Ok(()) => Ok(Some(Lock(file))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
    }
}

/// Returns the lock once it is free. If the lock is not free at first, `on_wait` is called.
pub(crate) async fn lock(name: &str, mode: LockMode, on_wait: impl FnOnce()) -> Result<Lock> {
    let mut on_wait = Some(on_wait);
    loop {
        if let Some(lock) = try_lock(name, mode)? {
            return Ok(lock);
        }
        if let Some(on_wait) = on_wait.take() {
            on_wait();
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Returns an empty temporary folder for work on `name`. The caller must hold the lock `name`, because this function
/// also removes any folders for `name` that interrupted processes have left.
pub(crate) fn scratch(name: &str) -> Result<tempfile::TempDir> {
    let parent = folder("partial")?;
    let prefix = format!("{name}.");
    for entry in fs::read_dir(&parent)?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(&prefix) {
            fs::remove_dir_all(entry.path()).with_context(|| format!("cannot remove {}", entry.path().display()))?;
        }
    }
    Ok(tempfile::Builder::new().prefix(&prefix).tempdir_in(parent)?)
}

/// Returns the path of `SUBFOLDER/NAME` in the cache.
///
/// If that file or folder is missing, `create` is called to make it at a temporary path. The result is then renamed,
/// so no process ever sees a partial entry.
pub(crate) async fn entry(
    subfolder: &str,
    name: &str,
    create: impl AsyncFnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let path = folder(subfolder)?.join(name);
    let _lock = lock(name, LockMode::Exclusive, || ()).await?;
    if !path.exists() {
        let scratch = scratch(name)?;
        let temporary_path = scratch.path().join(name);
        create(&temporary_path).await?;
        fs::rename(temporary_path, &path)?;
    }
    Ok(path)
}

/// Returns the SHA-256 hash of `input`, in hexadecimal.
pub fn sha256(mut input: impl Read) -> std::io::Result<String> {
    let mut context = digest::Context::new(&digest::SHA256);
    let mut buffer = vec![0; 256 * 1024];
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(hex::encode(context.finish())),
            length => context.update(&buffer[..length]),
        }
    }
}

/// Returns a 12-character hash of `inputs`, for use in the name of something that is built from those inputs.
pub fn key(inputs: &str) -> String {
    let hash = digest::digest(&digest::SHA256, inputs.as_bytes());
    hex::encode(&hash.as_ref()[..6])
}
