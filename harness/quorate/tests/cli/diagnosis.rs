//! Reads the output of `quorate diagnose --json`.

use serde_json::Value;

/// Those of a diagnosis in JSON, each as `name when`.
pub fn causes(json: &str) -> Vec<String> {
    let diagnosis: Value = serde_json::from_str(json).unwrap_or_else(|_| panic!("this is no JSON: {json}"));
    let all =
        diagnosis["clusters"].as_array().unwrap().iter().flat_map(|cluster| cluster["causes"].as_array().unwrap());
    all.map(|cause| format!("{} {}", cause["name"].as_str().unwrap(), cause["when"].as_str().unwrap())).collect()
}
