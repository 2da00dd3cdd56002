//! Checks a YAML tree against the JSON schema of a Rust type. Unlike serde, it reports every mistake, with its line.

use super::node::{Content, Node};
use super::schema_form::Form;
use super::values::UNKNOWN_VALUE;
use crate::problem::{Problems, suggest};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<T>().to_value()
}

/// Reads `node` as a `T`, whose schema is `schema`. `name` is what messages call the node.
///
/// An optional key with a wrong value is reported and left out, so that the rest of the `T` can still be validated.
pub(crate) fn decode<T: DeserializeOwned>(
    schema: &Value,
    name: &str,
    node: &Node,
    problems: &mut Problems,
) -> Option<T> {
    let json = Checker { root_schema: schema, problems }.convert(schema, name, node)?;
    problems.ok_or_report(node.line, serde_json::from_value(json).map_err(|error| error.to_string()))
}

/// Converts nodes to JSON of the types that the schema gives. Each method returns `None` if it has reported a mistake
/// that makes the node unusable.
struct Checker<'a, 'b> {
    root_schema: &'a Value,
    problems: &'a mut Problems<'b>,
}

impl<'a> Checker<'a, '_> {
    /// Reports a mistake, and returns `None`.
    fn reject(&mut self, line: usize, message: String) -> Option<Value> {
        // An undefined `$(name)` stays in the text, where it rarely fits the schema. The undefined name has already
        // been reported, so a second problem is not added.
        let found = &self.problems.found;
        let has_unknown_value =
            found.iter().any(|problem| problem.line == line && problem.message.starts_with(UNKNOWN_VALUE));
        if !has_unknown_value {
            self.problems.add(line, message);
        }
        None
    }

    fn convert(&mut self, schema: &'a Value, name: &str, node: &Node) -> Option<Value> {
        self.problems.check_limits()?;
        // A shortcut for steps. A step's schema has dozens of alternatives, or forms, and the step's only key says
        // which form applies.
        if let [entry] = node.entries()
            && let Some(choices) = schema["oneOf"].as_array()
            && let Some(form) = choices.iter().map(Form).find(|form| form.variant_key() == Some(&entry.key))
        {
            return self.convert_mapping(form, name, node);
        }
        let forms = Form::allowed_by(schema, self.root_schema);
        if forms.iter().any(|form| form.type_name() == "any") {
            return Some(node.to_json());
        }
        match &node.content {
            _ if node.is_null() => self.reject_type(&forms, name, node, "empty"),
            Content::Map(_) => match of_type(&forms, "object")[..] {
                [] => self.reject_type(&forms, name, node, "a mapping"),
                [form] => self.convert_mapping(form, name, node),
                ref variants => self.convert_variant(variants, name, node),
            },
            Content::List(items) => match of_type(&forms, "array").first() {
                None => self.reject_type(&forms, name, node, "a list"),
                Some(Form(list_schema)) => self.convert_list(&list_schema["items"], name, items),
            },
            Content::Scalar { text, .. } => self.convert_scalar(&forms, name, node, text),
        }
    }

    /// Reports a node that has none of the types of `forms`. `found` describes the node.
    fn reject_type(&mut self, forms: &[Form], name: &str, node: &Node, found: &str) -> Option<Value> {
        let wanted = match of_type(forms, "object")[..] {
            // An enum, whose variants are too many to list.
            [first, _, ..] => match first.variant_key().unwrap_or_default() {
                "kill" => "a name and its value, such as `kill: leader`".to_owned(),
                key => format!("a name and its value, such as `{key}: ...`"),
            },
            _ => {
                let mut descriptions: Vec<String> = forms.iter().map(|form| form.describe()).collect();
                descriptions.dedup();
                descriptions.join(" or ")
            }
        };
        self.reject(node.line, format!("`{name}` must be {wanted}, but it is {found}"))
    }

    fn convert_scalar(&mut self, forms: &[Form], name: &str, node: &Node, text: &str) -> Option<Value> {
        // Use the first form that accepts the text. If none does, use the first form that gives a reason for refusing
        // the text.
        match forms.iter().filter_map(|form| form.parse_scalar(text)).min_by_key(Result::is_err) {
            Some(Ok(value)) => Some(value),
            Some(Err(reason)) => self.reject(node.line, format!("`{name}`: {reason}")),
            None => {
                let words: Vec<&str> = forms.iter().flat_map(|form| form.allowed_words()).collect();
                if words.is_empty() {
                    self.reject_type(forms, name, node, &format!("`{text}`"))
                } else {
                    self.reject(node.line, format!("`{name}` cannot be `{text}`; {}", suggest(text, words)))
                }
            }
        }
    }

    fn convert_list(&mut self, item_schema: &'a Value, name: &str, items: &[Node]) -> Option<Value> {
        // Every item is checked, even after one has failed.
        let converted: Vec<Option<Value>> = items.iter().map(|item| self.convert(item_schema, name, item)).collect();
        converted.into_iter().collect()
    }

    /// Converts a mapping whose only key says which of `variants` it is.
    fn convert_variant(&mut self, variants: &[Form<'a>], name: &str, node: &Node) -> Option<Value> {
        let [entry] = node.entries() else {
            let keys: Vec<&str> = node.entries().iter().map(|entry| entry.key.as_str()).collect();
            let keys = keys.join(", ");
            let advice = "start each with its own `- `, and indent its settings under it";
            return self.reject(node.line, format!("a {name} has one key, but this has [{keys}]; {advice}"));
        };
        match variants.iter().find(|form| form.variant_key() == Some(&entry.key)) {
            Some(form) => self.convert_mapping(*form, name, node),
            None => {
                let advice = suggest(&entry.key, variants.iter().filter_map(|form| form.variant_key()));
                self.reject(entry.line, format!("unknown {name} `{}`; {advice}", entry.key))
            }
        }
    }

    fn convert_mapping(&mut self, form: Form<'a>, name: &str, node: &Node) -> Option<Value> {
        let mut fields = Map::new();
        let mut suggestions = Vec::new();
        for entry in node.entries() {
            self.problems.check_limits()?;
            let Some(schema) = form.schema_of_key(&entry.key) else {
                let advice = suggest(&entry.key, form.known_keys());
                self.reject(entry.line, format!("unknown key `{}` in `{name}`; {advice}", entry.key));
                suggestions.push(advice);
                continue;
            };
            if let Some(value) = self.convert(schema, &entry.key, &entry.value) {
                fields.insert(entry.key.clone(), value);
            }
        }
        let missing: Vec<&str> = form.required_keys().filter(|key| !fields.contains_key(*key)).collect();
        for key in &missing {
            // A key that is misspelt, or that has a wrong value, has already been reported.
            let is_misspelt = suggestions.iter().any(|advice| advice.contains(&format!("`{key}`")));
            if node.get(key).is_none() && !is_misspelt {
                self.reject(node.line, format!("`{name}` has no `{key}`; add one"));
            }
        }
        missing.is_empty().then_some(Value::Object(fields))
    }
}

fn of_type<'a>(forms: &[Form<'a>], type_name: &str) -> Vec<Form<'a>> {
    forms.iter().copied().filter(|form| form.type_name() == type_name).collect()
}
