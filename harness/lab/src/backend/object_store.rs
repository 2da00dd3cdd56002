//! The lab's S3 store, as Quorate itself calls it.

use super::LabContext;
use crate::net::Dialer;
use crate::net::s3::{AccessKey, Request, elements};
use crate::record::{Member, View};
use anyhow::{Context, Result};
use quorate_judge::history::Role;
use std::collections::BTreeSet;

/// The name of the store's Deployment, Service, Secret and claim.
pub(crate) const NAME: &str = "quorate-s3";
pub(crate) const PORT: u16 = 9000;
pub(crate) const BUCKET: &str = "backups";
const PROBE_OBJECT: &str = "quorate-probe";

/// No method has a timeout, and none repeats a request.
pub struct ObjectStore {
    view: View,
    dialer: Dialer,
    pub(crate) key: AccessKey,
}

/// One version of an object in the bucket.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StoredObject {
    pub name: String,
    pub bytes: u64,
    modified: String,
}

impl ObjectStore {
    /// Chooses the access key of a store that has not started yet.
    pub(crate) fn new(lab: &LabContext) -> Self {
        let key = AccessKey { id: "quorate".to_owned(), secret: hex::encode(rand::random::<[u8; 16]>()) };
        quorate_spec::secrets::remember_secret_entry("password", &key.secret);
        Self { view: lab.view.clone(), dialer: lab.dialer.clone(), key }
    }

    /// Returns the store's pod. Fails unless its container is running.
    pub(crate) fn pod(&self) -> Result<Member> {
        let mut pods = self.view.with_role(Role::Other).into_iter();
        pods.find(|pod| pod.name.starts_with(NAME) && pod.container.is_some()).context("the store has no running pod")
    }

    async fn send(&self, method: &str, path: &str, query: &str, body: &str) -> Result<String> {
        let address = self.pod()?.address.context("the store's pod has no address")?;
        Request { method, path, query, body }.send(&self.dialer, (address, PORT).into(), &self.key).await
    }

    /// Creates the bucket, unless it exists.
    pub(crate) async fn create_bucket(&self) -> Result<()> {
        let path = format!("/{BUCKET}");
        if self.send("HEAD", &path, "", "").await.is_err() {
            self.send("PUT", &path, "", "").await?;
        }
        Ok(())
    }

    /// Uploads a small object, and deletes it again.
    pub(crate) async fn try_upload(&self) -> Result<()> {
        let path = format!("/{BUCKET}/{PROBE_OBJECT}");
        self.send("PUT", &path, "", "probe").await?;
        self.send("DELETE", &path, "", "").await.map(drop)
    }

    /// Gives the bucket a quota of one byte, or removes its quota.
    pub(crate) async fn set_full(&self, is_full: bool) -> Result<()> {
        let quota = if is_full { r#"{"size":1,"quota":1,"quotatype":"hard"}"# } else { "{}" };
        self.send("PUT", "/minio/admin/v3/set-bucket-quota", &format!("bucket={BUCKET}"), quota).await.map(drop)
    }

    /// Returns the bucket's first 1,000 objects.
    pub(crate) async fn objects(&self) -> Result<BTreeSet<StoredObject>> {
        let listing = self.send("GET", &format!("/{BUCKET}"), "list-type=2", "").await?;
        let parse = |entry: &str| {
            let field = |name: &str| elements(entry, name).next().map(str::to_owned);
            let bytes = field("Size")?.parse().ok()?;
            Some(StoredObject { name: field("Key")?, bytes, modified: field("LastModified")? })
        };
        elements(&listing, "Contents").map(parse).collect::<Option<_>>().context("the store's listing is malformed")
    }
}
