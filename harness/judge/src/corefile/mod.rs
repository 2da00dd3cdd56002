//! Reads CoreDNS's configuration file. As in CoreDNS, a brace opens or closes a block only if it is a word of its own,
//! so the variable `{$UPSTREAM}` is an ordinary word.

mod line;
mod plugin;

pub use line::{Line, add_to_every_server, lines, statements};
pub(crate) use plugin::{Plugin, is_variable, plugins};
pub use plugin::{cluster_domain, has_plugin};
