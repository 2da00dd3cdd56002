//! Progress messages for the user.

use std::sync::Arc;

/// Says what slow thing is being done.
#[derive(Clone)]
pub struct Progress(pub Arc<dyn Fn(&str) + Send + Sync>);

impl Progress {
    pub fn say(&self, what: impl AsRef<str>) {
        self.0(what.as_ref());
    }
}
