//! The folder that outlives a run, and the locks that let processes share it. A lock ends with its process.

use anyhow::{Context, Result};
use aws_lc_rs::digest;
use std::fs::{self, File, TryLockError};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// `$QUORATE_CACHE`, or `quorate` in the user's cache folder.
pub fn root() -> Result<PathBuf> {
    let chosen =
        std::env::var_os("QUORATE_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("quorate")));
    Ok(std::path::absolute(chosen.context("there is no home folder to cache in; set QUORATE_CACHE")?)?)
}

pub(crate) fn folder(name: &str) -> Result<PathBuf> {
    let path = root()?.join(name);
    fs::create_dir_all(&path)
        .with_context(|| format!("cannot create {}; QUORATE_CACHE names another place", path.display()))?;
    Ok(path)
}

pub struct Lock(#[expect(dead_code, reason = "closing the file releases the lock")] File);

#[derive(Clone, Copy)]
pub(crate) enum Hold {
    Shared,
    Exclusive,
}

/// `None` if another holds it.
pub(crate) fn try_lock(name: &str, hold: Hold) -> Result<Option<Lock>> {
    let path = folder("locks")?.join(name);
    let file = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
    let attempt = match hold {
        Hold::Shared => file.try_lock_shared(),
        Hold::Exclusive => file.try_lock(),
    };
    match attempt {
        Ok(()) => Ok(Some(Lock(file))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
    }
}

/// Waits for whoever holds the lock, and says so once through `waiting`.
pub(crate) async fn lock(name: &str, hold: Hold, waiting: impl FnOnce()) -> Result<Lock> {
    let mut waiting = Some(waiting);
    loop {
        if let Some(lock) = try_lock(name, hold)? {
            return Ok(lock);
        }
        waiting.take().into_iter().for_each(|waiting| waiting());
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// An empty folder for work on `name`, which the caller has locked. What an interrupted process left there is removed.
pub(crate) fn scratch(name: &str) -> Result<tempfile::TempDir> {
    let parent = folder("partial")?;
    let prefix = format!("{name}.");
    for entry in
        fs::read_dir(&parent)?.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
    {
        fs::remove_dir_all(entry.path()).with_context(|| format!("cannot remove {}", entry.path().display()))?;
    }
    Ok(tempfile::Builder::new().prefix(&prefix).tempdir_in(parent)?)
}

/// The path `shelf/name`, which `make` creates at the path that it is given if it is not there. It appears whole or not at all.
pub(crate) async fn entry(shelf: &str, name: &str, make: impl AsyncFnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let path = folder(shelf)?.join(name);
    let _lock = lock(name, Hold::Exclusive, || ()).await?;
    if !path.exists() {
        let scratch = scratch(name)?;
        let partial = scratch.path().join(name);
        make(&partial).await?;
        fs::rename(partial, &path)?;
    }
    Ok(path)
}

pub fn sha256(mut input: impl Read) -> std::io::Result<String> {
    let mut context = digest::Context::new(&digest::SHA256);
    let mut buffer = vec![0; 1 << 18];
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(hex::encode(context.finish())),
            read => context.update(&buffer[..read]),
        }
    }
}

/// A short name for some inputs.
pub fn key(inputs: &str) -> String {
    hex::encode(&digest::digest(&digest::SHA256, inputs.as_bytes()).as_ref()[..6])
}
