//! The settings that all scenarios of a session share.

use crate::output::Console;
use anyhow::Result;
use quorate_lab::Host;
use quorate_lab::existing::Existing;
use quorate_lab::images::ImageSettings;
use quorate_spec::{Plan, Source};
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) struct Settings {
    pub out: PathBuf,
    /// True if the user chose `out`. Otherwise, if another run is using `out`, a number is added to the folder's name.
    pub out_is_chosen: bool,
    /// Leave each scenario's lab running.
    pub keep: bool,
    /// Let a scenario pass although the lab could test only a part of it.
    pub allow_partial: bool,
    pub images: ImageSettings,
    /// The flags that `quorate run` needs to repeat a scenario of this session.
    pub flags: Vec<String>,
    /// The user's cluster, if the scenarios run there.
    pub existing: Option<Arc<Existing>>,
}

impl Settings {
    pub async fn connect_host(&self, console: &Console) -> Result<Host> {
        match self.existing.clone() {
            Some(existing) => Ok(Host::for_existing(existing, self.images.clone(), console.progress())),
            None => Host::connect(self.images.clone(), console.progress()).await,
        }
    }

    /// Creates and locks the output folder, which may change `self.out`. The lock lasts until the file is dropped.
    pub(super) fn lock_out(&mut self) -> std::io::Result<File> {
        let preferred = self.out.clone();
        for number in 2..100 {
            std::fs::create_dir_all(&self.out)?;
            let folder = File::open(&self.out)?;
            match folder.try_lock() {
                Ok(()) => return Ok(folder),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if self.out_is_chosen => break,
                Err(TryLockError::WouldBlock) => self.out = format!("{}-{number}", preferred.display()).into(),
            }
        }
        Err(std::io::Error::other("another run is writing there"))
    }

    /// Returns the `quorate run` command that repeats one run of a scenario file.
    pub(super) fn repeat_command(&self, plan: &Plan, seed: u64) -> String {
        let mut words = vec![match &plan.source {
            Source::Disk(path) => path.display().to_string(),
            Source::Bundled(_) => plan.scenario.name.clone(),
        }];
        if let Some(case) = &plan.case {
            words.extend(["--case".to_owned(), case.clone()]);
        }
        let quoted: Vec<_> = words.iter().chain(&self.flags).map(|word| quorate_lab::quote(word)).collect();
        format!("quorate run {} --seed {seed}", quoted.join(" "))
    }
}
