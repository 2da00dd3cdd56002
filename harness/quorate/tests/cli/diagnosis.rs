//! Reads the output of `quorate diagnose --json`.

use serde_json::Value;

/// Returns the causes of all clusters, each as its `name` and its `when`, such as `no-quorum now`.
pub fn causes(json: &str) -> Vec<String> {
    let diagnosis: Value = serde_json::from_str(json).unwrap_or_else(|_| panic!("this is not JSON: {json}"));
    let clusters = diagnosis["clusters"].as_array().unwrap();
    clusters
        .iter()
        .flat_map(|cluster| cluster["causes"].as_array().unwrap())
        .map(|cause| format!("{} {}", cause["name"].as_str().unwrap(), cause["when"].as_str().unwrap()))
        .collect()
}
