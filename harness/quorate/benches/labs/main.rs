//! Benchmarks of the labs, which run the `quorate` program with its images already built. With no name, all of them run.
//!
//!     cargo bench --profile dev --bench labs -- [NAME]...
//!
//! `QUORATE_BENCH_BESIDE` names a script to compare with `cold-lab`. It takes the argument `up` or `down`.
//! `QUORATE_BENCH_AGAINST` names the commits that `first-command`, `core` and `incident` compare with.
//! `QUORATE_BENCH_ROUNDS` sets how many times each figure is measured. The default is 5.

mod calls;
mod earlier;
mod existing;
mod interruptions;
mod program;
mod speed;

/// A name, and a function that works in a scratch folder.
type Benchmark = (&'static str, fn(&std::path::Path));

const BENCHMARKS: [Benchmark; 17] = [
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
    ("first-command", earlier::first_command),
    ("core", earlier::core),
    ("incident", earlier::incident),
];

fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let known = BENCHMARKS.map(|(name, _)| name);
    assert!(names.iter().all(|name| known.contains(&name.as_str())), "the benchmarks are {known:?}");
    let scratch = tempfile::tempdir().expect("a scratch folder");
    program::run(scratch.path(), program::QUORATE, "images");
    for (name, benchmark) in BENCHMARKS {
        if names.is_empty() || names.iter().any(|selected| selected == name) {
            benchmark(scratch.path());
        }
    }
}
