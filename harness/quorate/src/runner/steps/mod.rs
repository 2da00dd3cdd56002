//! The steps that take more than one call to the lab, apart from calls to etcd and expectations.

pub(super) mod exec;
pub(super) mod members;
pub(super) mod snapshot;
pub(super) mod target;
