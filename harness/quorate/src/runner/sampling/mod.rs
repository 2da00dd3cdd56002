//! Measurements that are taken in the background while the steps run.

mod host_load;
mod majority_down;

pub(super) use host_load::sample_host_load;
pub(super) use majority_down::sample_majority_down;
