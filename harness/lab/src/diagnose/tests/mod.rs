//! Tests of a diagnosis as a whole. None needs Docker.

mod collecting;
mod fake_etcd;
mod logins;
mod member_identity;
mod raw_text;
mod saved_observations;

use super::{Observations, evidence};
use quorate_judge::causes::diagnose;

/// Returns the names of the causes that the observations give after they have been saved as JSON and read back.
fn causes(observations: &Observations) -> Vec<String> {
    let json = serde_json::to_string(observations).unwrap();
    let restored: Observations = serde_json::from_str(&json).unwrap();
    assert_eq!(restored, *observations);
    diagnose(&evidence(&restored)).into_iter().map(|finding| finding.cause.name).collect()
}
