//! The client that goes through the target's client Service.

mod calls;
mod causes;

use crate::script::*;
use quorate_judge::history::*;
use std::ops::Range;

const SERVICE: &str = "service/etcd";

/// Two clients write every 50 ms until `until`: one to etcd-0, and one through the Service. A client's calls time out
/// during its outage.
fn two_clients(until: u64, member_outage: Range<u64>, service_outage: Range<u64>) -> Script {
    let mut script = Script::workload();
    let mut revision = 1;
    for at in (0..until).step_by(50) {
        script.at(at);
        for (member, outage) in [(SERVICE, &service_outage), ("etcd-0", &member_outage)] {
            script.member = member;
            if outage.contains(&at) {
                script.unknown(put("lost", &format!("{member} {at}"), 0));
            } else {
                revision += 1;
                script.put("a", &revision.to_string(), revision);
            }
        }
    }
    script.at(until).event(Event::WorkloadStopped).at(0);
    script
}
