//! `object-store`: the S3 store is down, full or hung.

use super::fault::{Fault, FaultPlan, Start};
use super::open_fault::OpenFault;
use super::{Faults, undo::Undo};
use crate::backend::object_store::NAME;
use crate::backend::{Backend, ObjectStore, Processes};
use crate::host::wait;
use crate::net::s3::Refusal;
use crate::record::StepError;
use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use quorate_judge::history::FaultKind;
use quorate_spec::StoreFault;
use std::time::Duration;
use tokio::time::timeout;

/// A working store answers well within this time.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// How long a request must go unanswered, as part of the proof that the store is hung.
const SILENCE: Duration = Duration::from_secs(1);
const OPEN_LIMIT: Duration = Duration::from_mins(1);

pub struct BreakStore(pub StoreFault);

async fn store_of(lab: &dyn Backend) -> Result<&ObjectStore> {
    lab.require_target()?.object_store().await
}

/// Sends a request that the store must answer, whether with a success or an error.
pub(super) async fn answer<T>(request: impl Future<Output = T>) -> Result<T> {
    timeout(wait::scaled(ANSWER_LIMIT), request).await.context("the S3 store does not answer")
}

#[async_trait(?Send)]
impl Fault for BreakStore {
    fn kind(&self) -> FaultKind {
        FaultKind::ObjectStore
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        let is_broken = faults.open().iter().any(|open| open.kind == FaultKind::ObjectStore);
        ensure!(!is_broken, "the S3 store already has a fault; heal that first");
        let store = store_of(lab).await?;
        // The proof shows something only if the store worked before.
        answer(store.try_upload()).await?.context("the S3 store accepts no upload, even without a fault")?;
        let mut undos = vec![Undo::OpenObjectStore];
        match self.0 {
            StoreFault::Down => undos.push(Undo::Scale(lab.require_pods()?.find_deployment(NAME).await?)),
            StoreFault::Hung => undos.push(Undo::Resume { member: store.pod()?, fault: faults.next_number() }),
            StoreFault::Full => {}
        }
        Ok(FaultPlan::new(&[], Start::BeforeInjection, undos))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        let store = store_of(lab).await?;
        match self.0 {
            StoreFault::Down => {
                let pods = lab.require_pods()?;
                let deployment = pods.find_deployment(NAME).await?;
                pods.scale(&deployment, 0).await?;
                pods.await_replicas(&deployment, 0).await
            }
            StoreFault::Full => answer(store.set_full(true)).await?,
            StoreFault::Hung => processes_of(lab, store).await?.signal("STOP").await,
        }
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        let store = store_of(lab).await?;
        match self.0 {
            StoreFault::Down => {
                let has_no_pod = || async { store.pod().err().context("its pod is still running") };
                wait::until("the store's pod to go", ANSWER_LIMIT, has_no_pod).await.map(|gone| gone.to_string())
            }
            StoreFault::Full => match answer(store.try_upload()).await?.map_err(anyhow::Error::downcast::<Refusal>) {
                Ok(()) => bail!("the store still accepts uploads"),
                Err(refusal) => Ok(format!("the store refused an upload with {}", refusal?)),
            },
            StoreFault::Hung => {
                ensure!(timeout(SILENCE, store.objects()).await.is_err(), "the store still answers");
                let states = processes_of(lab, store).await?.thread_states().await?;
                ensure!(Processes::are_stopped(&states), "the states of the store's threads are {states:?}");
                Ok(format!("the store's threads are stopped, and it left a request unanswered for {SILENCE:?}"))
            }
        }
    }

    async fn complete(&mut self, lab: &dyn Backend, faults: &mut Faults) -> Result<(), StepError> {
        faults.restart_clock(lab);
        Ok(())
    }
}

async fn processes_of(lab: &dyn Backend, store: &ObjectStore) -> Result<Processes> {
    let pod = store.pod()?;
    Processes::require(lab.shell(&pod).await?, &pod).await
}

/// Runs [`Undo::OpenObjectStore`].
pub(super) async fn open(lab: &dyn Backend) -> Result<()> {
    let store = store_of(lab).await?;
    wait::until("the S3 store to accept uploads", OPEN_LIMIT, || async {
        store.set_full(false).await?;
        store.try_upload().await
    })
    .await
}
