//! How a later step ends an open fault, or a part of one, as `restart` ends a `kill`.

use super::Faults;
use crate::backend::Backend;
use crate::faults::fault::names_of;
use crate::faults::undo::Undo;
use crate::net::pki::CertificateLocation;
use anyhow::Result;
use quorate_judge::history::{Event, FaultKind};

impl Faults {
    /// Notes that a step has started a program, which ends any open `kill` or `stop` for that program. Otherwise the
    /// judge would blame a later outage on that fault, and healing the fault would restart the program again.
    pub(in crate::faults) fn program_was_started(&mut self, lab: &dyn Backend, name: &str) {
        self.drop_undos(lab, |undo| undo.only_starts(name));
    }

    /// Notes that a step has replaced a certificate for good, so that no heal puts an older one back.
    pub(in crate::faults) fn certificate_was_replaced(&mut self, lab: &dyn Backend, location: &CertificateLocation) {
        self.drop_undos(lab, |undo| undo.certificate_location() == Some(location));
    }

    /// Drops the undos that `is_obsolete` accepts, and records the end of each fault that has no undo left.
    fn drop_undos(&mut self, lab: &dyn Backend, is_obsolete: impl Fn(&Undo) -> bool) {
        for open in &mut self.open {
            if open.undos.remove(&is_obsolete) && open.undos.is_empty() {
                lab.recorder().record(Event::FaultHealed { fault: open.number });
                open.is_open_in_history = false;
                open.ended_by_step = Some(self.step);
            }
        }
    }

    /// Notes that a step is about to restart these members. On Kubernetes a `kill` has no undo to drop, but a restart
    /// of its members ends it there too, so that a following `heal: last` means the same in every lab.
    pub(super) fn members_are_restarted(&mut self, lab: &dyn Backend, members: &[String]) {
        let is_restarted = |killed: &String| {
            let replacements = names_of(&lab.view().members_or_replacements(std::slice::from_ref(killed)));
            members.iter().any(|member| member == killed || replacements.contains(member))
        };
        for open in self.open.iter_mut().filter(|open| open.undos.is_empty() && !open.killed.is_empty()) {
            open.killed.retain(|killed| !is_restarted(killed));
            if open.killed.is_empty() {
                open.ended_by_step.get_or_insert(self.step);
            }
        }
    }

    /// Notes that a member's program has been stopped for good, so that no heal starts it again.
    pub(in crate::faults) fn program_was_removed(&mut self, lab: &dyn Backend, name: &str) -> Result<()> {
        let starts_it = |undo: &Undo| matches!(undo, Undo::RestartProgram { name: program, .. } if program == name);
        for open in &mut self.open {
            let mut has_ended = open.undos.remove(starts_it) && open.undos.is_empty();
            // A member that is added in its place has the same address and disk, but not the faults of this one's process.
            if matches!(open.kind, FaultKind::Pause | FaultKind::DiskErrors | FaultKind::ReadOnlyDisk) {
                lab.program(name)?.remove_start_hook(open.number);
                open.consequences.out_of_service.retain(|paused| paused != name);
                has_ended = open.consequences.out_of_service.is_empty();
            }
            if has_ended {
                open.ended_by_step.get_or_insert(self.step);
            }
        }
        Ok(())
    }
}
