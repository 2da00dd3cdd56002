//! How a target saves a backup to the lab's S3 store, and where it reports the outcome.

use super::{Flag, InstallStep};
use schemars::JsonSchema;
use serde::Deserialize;

/// `$(backup.number)` counts the scenario's backups from 1, so that each backup's objects can have names of their own.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BackupToS3 {
    /// The steps that ask for a backup. They must not wait for it to succeed.
    pub steps: Vec<InstallStep>,
    pub status: BackupStatus,
}

/// The object in which the target reports a backup's outcome.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BackupStatus {
    pub kind: String,
    pub name: String,
    pub succeeded: Flag,
    pub failed: Flag,
}
