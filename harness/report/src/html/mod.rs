//! The HTML pages. Each page is one file, with its styles and scripts inline.

mod assets;
pub(crate) mod index;
mod links;
pub(crate) mod qualification;
mod timeline;

pub use timeline::write_timeline;
