//! The speed of the labs, measured on the `quorate` program with its images cached. With no name, it takes every figure.
//!
//!     cargo bench --bench labs -- [NAME]...
//!
//! `QUORATE_BENCH_BESIDE` names a script whose `up` and `down` are timed in turn with the cold lab's, and
//! `QUORATE_BENCH_ROUNDS` replaces the five rounds of each figure.

mod calls;
mod existing;
mod interruptions;
mod program;
mod speed;

type Figure = (&'static str, fn(&std::path::Path));

const FIGURES: [Figure; 14] = [
    ("first-write", calls::first_write),
    ("accuracy", calls::accuracy),
    ("call-rate", calls::call_rate),
    ("memory", calls::memory),
    ("cold-lab", speed::cold_lab),
    ("warm-lab", speed::warm_lab),
    ("hand-over", speed::hand_over),
    ("side-by-side", speed::side_by_side),
    ("smoke-side-by-side", speed::smoke_side_by_side),
    ("smoke", speed::smoke),
    ("files", speed::files),
    ("interruptions", interruptions::all),
    ("relay", existing::relay),
    ("diagnose", existing::diagnose),
];

fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let known = FIGURES.map(|(name, _)| name);
    assert!(names.iter().all(|name| known.contains(&name.as_str())), "the figures are {known:?}");
    let scratch = tempfile::tempdir().expect("a scratch folder");
    program::run(scratch.path(), program::QUORATE, "images");
    for (_, take) in FIGURES.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|one| one == name)) {
        take(scratch.path());
    }
}
