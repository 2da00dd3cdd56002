//! The `kind` lab: a real cluster, shared by scenarios that each leave it as they found it.

mod create;
pub(crate) mod health;
pub(crate) mod mirror;
mod shim;
mod warm;

pub(crate) use create::write_kubeconfig;
pub(crate) use mirror::load;
pub use warm::WarmLab;
