//! Renders a report for a terminal or a CI log. No returned text ends with a line feed, and the only escape sequences
//! in it are this module's own colours.

mod qualification;
mod row;
mod style;
mod summary;

pub use qualification::qualification;
pub use row::row;
pub(crate) use style::{Colours, labelled, wrapped};
pub use summary::summary;
