//! The threads that scenarios run on.

use anyhow::{Result, anyhow};

/// Returns a builder for a thread with a large stack, which a scenario needs in a debug build.
pub(crate) fn scenario_thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(16 << 20)
}

/// Runs `job` on `jobs` threads at once. With separate threads, judging one scenario cannot delay another's steps.
pub(crate) fn run_in_parallel(jobs: u8, job: impl Fn() -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let threads = (0..jobs).map(|_| scenario_thread().spawn_scoped(scope, &job)).collect::<Result<Vec<_>, _>>()?;
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a job panicked"))?)
    })
}
