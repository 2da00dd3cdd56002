//! The values of the `quorate.owner` label, which says who is responsible for removing a Docker object.

use crate::host::cache;
use crate::host::process::{ProcessIdentity, hostname};

/// Returns the owner of the warm lab, which outlives the process that started it.
///
/// The value depends on the machine and the cache folder, so users who share a Docker daemon have separate warm labs.
pub(super) fn warm_lab() -> anyhow::Result<String> {
    let machine_and_cache = format!("{}{:?}", hostname(), cache::root()?);
    Ok(format!("warm-lab-{}", cache::key(&machine_and_cache)))
}

pub(super) fn this_process() -> String {
    ProcessIdentity::current().to_string()
}

/// True if `owner` is a process that has certainly ended.
pub(super) fn has_ended(owner: &str) -> bool {
    ProcessIdentity::parse(owner).is_some_and(|process| process.has_ended())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_this_process_nor_the_warm_lab_has_ended() {
        assert!(!has_ended(&this_process()));
        assert!(!has_ended(&warm_lab().unwrap()));
    }
}
