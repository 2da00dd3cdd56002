//! The mechanisms that keep a fault on its members when they get new processes, addresses or nodes.

pub(super) mod dns_names;
pub(super) mod families;
pub(super) mod filter;
pub(super) mod follow;
pub(super) mod hold;
pub(super) mod locate;
