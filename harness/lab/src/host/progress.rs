//! Progress messages for the user.

use std::sync::Arc;

/// A callback that tells the user which slow operation is running, such as an image build.
#[derive(Clone)]
pub struct Progress(pub Arc<dyn Fn(&str) + Send + Sync>);

impl Progress {
    pub fn say(&self, message: impl AsRef<str>) {
        let Self(callback) = self;
        callback(message.as_ref());
    }
}
