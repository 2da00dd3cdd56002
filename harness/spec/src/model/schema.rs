//! The JSON schemas for editors. An editor sees a file before `$(name)` is substituted, so these schemas allow more
//! than the Rust types do.

use super::{Scenario, Target};
use crate::yaml::schema_of;
use serde_json::{Value, json};

/// Returns the JSON schema of a scenario file.
pub fn scenario_schema() -> Value {
    let mut schema = schema_of::<Scenario>();
    loosen_all_keys(&mut schema);
    // A scenario with `breaks` inherits `lab` from the requirement, so a scenario needs either `lab` or `breaks`.
    if let Some(required) = schema["required"].as_array_mut() {
        required.retain(|key| key != "lab");
    }
    schema["anyOf"] = json!([{"required": ["lab"]}, {"required": ["breaks"]}]);
    schema
}

/// Returns the JSON schema of a target file.
pub fn target_schema() -> Value {
    let mut schema = schema_of::<Target>();
    loosen_all_keys(&mut schema);
    schema
}

fn loosen_all_keys(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(loosen_all_keys),
        Value::Object(fields) => fields.values_mut().for_each(loosen_all_keys),
        _ => return,
    }
    if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        properties.values_mut().filter(|property| property.is_object()).for_each(loosen_key);
    }
}

/// Widens the schema of one key. A key that accepts any text now also accepts a number. Every other key now also
/// accepts `$(name)`.
fn loosen_key(property: &mut Value) {
    let is_string = property["type"] == "string" || property["type"][0] == "string";
    let alternative = if is_string && property.get("enum").is_none() {
        json!({"type": "number"})
    } else {
        json!({"type": "string", "pattern": r"\$\([a-z]"})
    };
    let description = property.as_object_mut().and_then(|fields| fields.remove("description"));
    *property = json!({"anyOf": [property.take(), alternative]});
    if let Some(description) = description {
        property["description"] = description;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_that_takes_a_number_also_takes_a_reference_to_a_value() {
        let members = &super::scenario_schema()["$defs"]["Etcd"]["properties"]["members"]["anyOf"];
        assert_eq!([&members[0]["type"], &members[1]["type"]], ["integer", "string"]);
    }
}
