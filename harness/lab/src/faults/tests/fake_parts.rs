//! The programs and the Kubernetes objects of the fake lab. A method that no test needs fails.

use crate::backend::{
    CommandLine, CommandOutcome, ObjectControl, Program, ProgramControl, SecretData, Shell, StartHook, ZoneControl,
};
use crate::record::Member;
use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use parking_lot::Mutex;
use quorate_spec::{ApiServer, Configuration, ObjectExpectation, Patch};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

/// Has a program of every name.
#[derive(Default)]
pub struct FakePrograms {
    /// Every stop and start, such as `stop apiserver`.
    pub changes: Arc<Mutex<Vec<String>>>,
}

struct FakeProgram {
    member: Member,
    changes: Arc<Mutex<Vec<String>>>,
}

#[async_trait(?Send)]
impl ProgramControl for FakePrograms {
    fn program(&self, name: &str) -> Result<Arc<dyn Program>> {
        let member = Member { name: name.to_owned(), ..Member::default() };
        Ok(Arc::new(FakeProgram { member, changes: self.changes.clone() }))
    }
    async fn add_member(&self, _: &Member) -> Result<Arc<dyn Program>> {
        bail!("the fake lab adds no members")
    }
    async fn choose_image(&self, _: &str, _: &Configuration) -> Result<()> {
        bail!("the fake lab has no images")
    }
    fn certificate_names(&self, _: &Member) -> Vec<String> {
        Vec::new()
    }
    async fn share_files(&self, _: &[(String, String)]) -> Result<()> {
        bail!("the fake lab has no files")
    }
    async fn start_api_server(&self, _: &ApiServer) -> Result<()> {
        self.program("apiserver")?.restart().await
    }
    fn zone(&self) -> &dyn ZoneControl {
        panic!("the fake lab has no DNS")
    }
}

#[async_trait]
impl Program for FakeProgram {
    fn member(&self) -> &Member {
        &self.member
    }
    fn shell(&self) -> Arc<dyn Shell> {
        panic!("the fake lab has no shells")
    }
    fn command(&self) -> CommandLine {
        panic!("a fake program has no command line")
    }
    fn set_command(&self, _: CommandLine) {}
    fn show_as_pending(&self) {}
    async fn times_started(&self) -> u32 {
        let start = format!("start {}", self.member.name);
        self.changes.lock().iter().filter(|change| **change == start).count() as u32
    }
    async fn stop(&self, _: i32) -> Result<()> {
        self.changes.lock().push(format!("stop {}", self.member.name));
        Ok(())
    }
    async fn restart(self: Arc<Self>) -> Result<()> {
        self.changes.lock().push(format!("start {}", self.member.name));
        Ok(())
    }
    async fn set_limit(&self, _: u32, _: Option<crate::backend::Limit>) -> Result<()> {
        anyhow::bail!("a fake program has no limits")
    }

    fn add_start_hook(&self, _: u32, _: Arc<dyn StartHook>) {}
    fn remove_start_hook(&self, _: u32) {}
    async fn run_beside(&self, _: &[String], _: Duration) -> Result<CommandOutcome> {
        bail!("the fake lab runs no commands")
    }
    async fn copy_file(&self, _: &Path, _: &str) -> Result<()> {
        bail!("the fake lab has no files")
    }
}

/// Stores objects by name alone. Like the API server, it gives a new UID to an object that did not exist.
#[derive(Default)]
pub struct FakeObjects {
    stored: Mutex<BTreeMap<String, Value>>,
    latest_uid: AtomicU32,
}

impl FakeObjects {
    /// Returns the `data` of the object with this name, or `None` if there is no such object.
    pub fn data_of(&self, name: &str) -> Option<Value> {
        self.stored.lock().get(name).map(|object| object["data"].clone())
    }
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

#[async_trait(?Send)]
impl ObjectControl for FakeObjects {
    fn client(&self) -> kube::Client {
        panic!("the fake lab has no API server")
    }
    fn namespace(&self) -> &'static str {
        "fake"
    }
    async fn apply(&self, objects: &[Value]) -> Result<()> {
        let mut stored = self.stored.lock();
        for object in objects {
            let mut applied = object.clone();
            applied["metadata"]["uid"] = match stored.get(name_of(object)) {
                Some(existing) => existing["metadata"]["uid"].clone(),
                None => json!(self.latest_uid.fetch_add(1, Ordering::Relaxed)),
            };
            stored.insert(name_of(object).to_owned(), applied);
        }
        Ok(())
    }
    async fn patch(&self, _: &Patch, _: Value) -> Result<()> {
        bail!("the fake lab patches only Secrets")
    }
    async fn delete(&self, objects: &[Value]) -> Result<()> {
        for object in objects {
            self.stored.lock().remove(name_of(object)).context("there is no such object")?;
        }
        Ok(())
    }
    async fn get(&self, object: &Value) -> Result<Option<Value>> {
        Ok(self.stored.lock().get(name_of(object)).cloned())
    }
    async fn find(&self, _: &ObjectExpectation) -> Result<Vec<(String, Value)>> {
        bail!("the fake lab finds objects only by name")
    }
    async fn readiness(&self) -> Result<()> {
        Ok(())
    }
    async fn secret(&self, name: &str) -> Result<Option<SecretData>> {
        Ok(self.data_of(name).and_then(|data| data.as_object().cloned()))
    }
    async fn patch_secret(&self, name: &str, data: &SecretData) -> Result<()> {
        let mut stored = self.stored.lock();
        let secret = stored.get_mut(name).context("there is no such Secret")?;
        let entries = secret["data"].as_object_mut().context("the Secret has no data")?;
        entries.extend(data.clone());
        entries.retain(|_, value| !value.is_null());
        Ok(())
    }
    async fn delete_secret(&self, name: &str) -> Result<()> {
        self.stored.lock().remove(name);
        Ok(())
    }
    async fn refresh_volumes(&self, _: &[Member]) -> Result<()> {
        Ok(())
    }
}
