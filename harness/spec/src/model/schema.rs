//! The schemas that editors get. They see a file before its values are filled in, so they allow more than the types do.

use crate::model::{Scenario, Target};
use crate::yaml::schema_of;
use serde_json::{Value, json};

/// The JSON schema of a scenario file.
pub fn scenario_schema() -> Value {
    let mut schema = schema_of::<Scenario>();
    allow_values(&mut schema);
    // One that `breaks` a requirement has that one's lab.
    schema["required"].as_array_mut().into_iter().for_each(|keys| keys.retain(|key| key != "lab"));
    schema["anyOf"] = json!([{"required": ["lab"]}, {"required": ["breaks"]}]);
    schema
}

/// The JSON schema of a target file.
pub fn target_schema() -> Value {
    let mut schema = schema_of::<Target>();
    allow_values(&mut schema);
    schema
}

/// Lets `$(name)` stand for the value of any key, and a number for text.
fn allow_values(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(allow_values),
        Value::Object(fields) => fields.values_mut().for_each(allow_values),
        _ => return,
    }
    let Some(keys) = schema.get_mut("properties").and_then(Value::as_object_mut) else { return };
    for key in keys.values_mut().filter(|key| key.is_object()) {
        let is_text = [&key["type"], &key["type"][0]].contains(&&json!("string")) && key.get("enum").is_none();
        let other =
            if is_text { json!({"type": "number"}) } else { json!({"type": "string", "pattern": r"\$\([a-z]"}) };
        let description = key.as_object_mut().and_then(|key| key.remove("description"));
        *key = json!({"anyOf": [key.take(), other]});
        description.into_iter().for_each(|text| key["description"] = text);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_may_stand_for_a_number() {
        let members = &super::scenario_schema()["$defs"]["Etcd"]["properties"]["members"]["anyOf"];
        assert_eq!([&members[0]["type"], &members[1]["type"]], ["integer", "string"]);
    }
}
