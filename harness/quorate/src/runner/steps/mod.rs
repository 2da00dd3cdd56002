//! The steps that need several operations on the lab. Calls to etcd are in `calls`, and expectations are in
//! `conditions`.

mod auto_compaction;
pub(super) mod exec;
pub(super) mod members;
pub(super) mod overwrite;
pub(super) mod snapshot;
pub(super) mod target;
pub(super) mod whole_cluster;
