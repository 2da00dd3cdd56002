//! A test harness for etcd on Kubernetes. It starts a real lab, breaks it on purpose, records what clients saw, and
//! judges the record.
//!
//! A test target with `harness = false` gets a trial for each scenario file, and for each scenario in Rust:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     quorate::Suite::new()
//!         .folder("scenarios")
//!         .rust("{name: mine/key-survives, lab: containers}", async |run| {
//!             run.client("leader").await?.put("greeting", "hello", None).await?;
//!             run.step("kill: leader").await?;
//!             run.step("expect: {quorum: true, within: 8s}").await?;
//!             let read = run.client("leader").await?.get("greeting", None).await?;
//!             run.ensure(read.count() == 1, "the greeting", "no such key")
//!         })
//!         .main()
//! }
//! ```

#[doc(hidden)]
pub mod cli;
mod explore;
mod known_bugs;
mod output;
mod process;
mod qualify;
mod runner;
mod scenarios;
mod session;
mod shrink;
mod suite;
mod workload;

pub use etcd_client;
pub use runner::{Error, Run};
pub use suite::Suite;
