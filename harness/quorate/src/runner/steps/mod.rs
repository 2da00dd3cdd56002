//! The steps that need more of the runner than one call to the lab. Calls to etcd and expectations have their own folders.

pub(super) mod exec;
pub(super) mod members;
pub(super) mod snapshot;
pub(super) mod target;
