//! The names of checks.

use strum::{Display, EnumString, IntoStaticStr};

/// The checks that the judge knows by name. A failed step can add a check with any other name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub enum CheckKind {
    // The checks of the whole history.
    Durability,
    ClusterId,
    Linearizability,
    Watches,
    Leases,
    Api,
    MembersAgree,
    OneLeader,
    NoPanic,
    MembersServe,
    NoCrash,
    EnoughCalls,
    Budget,
    // The names of some failures of steps. These are listed because the rules for verdicts or causes treat them
    // specially.
    SetUp,
    Log,
    Exec,
    Object,
    Leftovers,
    Faultless,
    Service,
    Spread,
    TrueStatus,
}

impl CheckKind {
    pub fn of(name: &str) -> Option<CheckKind> {
        name.parse().ok()
    }

    /// Whether the check judges the keys and leases that members hold or return.
    pub fn judges_data(self) -> bool {
        use CheckKind::{Api, Durability, Leases, Linearizability, MembersAgree, Watches};
        matches!(self, Api | Durability | Leases | Linearizability | MembersAgree | Watches)
    }
}

/// The names of the checks of the whole history, in the order of a report. The safety checks come first.
pub const CHECKS: &[&str] = &[
    CheckKind::Durability.into_str(),
    CheckKind::ClusterId.into_str(),
    CheckKind::Linearizability.into_str(),
    CheckKind::Watches.into_str(),
    CheckKind::Leases.into_str(),
    CheckKind::Api.into_str(),
    CheckKind::MembersAgree.into_str(),
    CheckKind::OneLeader.into_str(),
    CheckKind::NoPanic.into_str(),
    CheckKind::MembersServe.into_str(),
    CheckKind::NoCrash.into_str(),
    CheckKind::EnoughCalls.into_str(),
    CheckKind::Budget.into_str(),
];

/// The checks whose failure counts even on a slow host or in a broken lab.
pub const SAFETY_CHECKS: &[&str] = CHECKS.split_at(9).0;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_read_and_written_as_reports_spell_it() {
        let of_history = "durability cluster-id linearizability watches leases api members-agree one-leader no-panic \
            members-serve no-crash enough-calls budget";
        assert_eq!(CHECKS.join(" "), of_history);
        for name in
            of_history.split(' ').chain(["set-up", "log", "exec", "object", "leftovers", "faultless", "service"])
        {
            assert_eq!(CheckKind::of(name).unwrap().to_string(), name);
        }
        assert_eq!(CheckKind::of("quorum"), None);
    }
}
