//! `force-new-cluster`: recovery from the loss of a majority, with the data of one member.

use super::restart::await_serving;
use super::snapshot::revision_of;
use super::stop_all::StopAll;
use super::{Faults, Targets, membership};
use crate::backend::Backend;
use crate::record::{Member, StepError};
use etcd_client::GetOptions;
use quorate_judge::history::Event;

/// Leaves a cluster whose only member is `survivor`. No client may change the store meanwhile, because the history needs the
/// revision at which the new cluster starts.
pub async fn run(lab: &dyn Backend, faults: &mut Faults, survivor: &Member) -> Result<(), StepError> {
    let name = &survivor.name;
    let program = lab.program(name)?;
    let members = lab.view().members();
    // The faults are healed only once nothing runs, or a member that was cut off would catch up first.
    let stop_all = StopAll::with_graceful_stop(Targets::new(&members)?, survivor, faults.grace_seconds(lab, survivor));
    faults.run(lab, stop_all).await?;
    for lost in members.iter().filter(|member| member.name != *name) {
        lab.view().remove(&lost.name);
        faults.program_was_removed(lab, &lost.name)?;
    }
    lab.recorder().record(Event::ForcedNewCluster { member: name.clone() });
    lab.etcd().forget_tokens();

    let usual_command = program.command();
    let mut forcing_command = usual_command.clone();
    forcing_command.set(&["--force-new-cluster=true".to_owned()]);
    program.set_command(forcing_command);
    let earlier_starts = program.times_started().await;
    faults.program_was_started(lab, name);
    faults.heal_all(lab).await?;
    // The heal of a fault on the member's disk starts the member.
    if program.times_started().await == earlier_starts {
        program.clone().restart().await?;
    }
    // With the flag, every later start would remove the other members again.
    program.set_command(usual_command);
    faults.restart_clock(lab);

    await_serving(lab, name, false, |member| member.name == *name).await?;
    let revision = revision_of(lab.etcd(), survivor, GetOptions::new()).await?;
    lab.recorder().record(Event::KeptRevision { revision });
    membership::expect_only_member(lab, survivor).await
}
