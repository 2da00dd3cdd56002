//! The threads that scenarios run on.

use anyhow::{Result, anyhow};

/// Returns a builder for a thread with a large stack, which a scenario needs in a debug build.
pub(crate) fn scenario_thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(16 << 20)
}

/// Runs `job` on `jobs` threads at once, each with its number from 0. With separate threads, judging one scenario cannot
/// delay another's steps.
pub(crate) fn run_in_parallel(jobs: usize, job: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let job = &job;
    std::thread::scope(|scope| {
        let spawn = |number: usize| scenario_thread().spawn_scoped(scope, move || job(number));
        let threads = (0..jobs).map(spawn).collect::<Result<Vec<_>, _>>()?;
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a job panicked"))?)
    })
}
