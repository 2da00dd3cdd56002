//! The threads that scenarios run on.

use anyhow::Result;

/// In a debug build, a scenario needs more stack than a thread has by default.
pub(crate) fn scenario_thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(16 << 20)
}

/// Each job is a thread, so that judging one scenario does not hold up the steps of another.
pub(crate) fn side_by_side(jobs: u8, job: impl Fn() -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let threads = (0..jobs).map(|_| scenario_thread().spawn_scoped(scope, &job)).collect::<Result<Vec<_>, _>>()?;
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow::anyhow!("a job panicked"))?)
    })
}
