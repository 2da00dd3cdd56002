//! One alternative of a JSON schema, such as "an integer from 1 to 7" or "a mapping with the key `kill`".

use crate::value::{Cpu, JsonPath, Selector, Size, Span};
use serde_json::{Map, Value};

/// A schema that has no `$ref`, `oneOf` or `anyOf` of its own.
#[derive(Clone, Copy)]
pub(super) struct Form<'a>(pub &'a Value);

impl<'a> Form<'a> {
    /// Returns every form that `schema` allows, other than null. The forms are alternatives, from `oneOf` or `anyOf`;
    /// this function does not read the keyword `allOf`. References are looked up in `root`.
    pub fn allowed_by(schema: &'a Value, root: &'a Value) -> Vec<Self> {
        let referenced = schema["$ref"].as_str().and_then(|pointer| root.pointer(pointer.trim_start_matches('#')));
        if let Some(referenced) = referenced {
            return Self::allowed_by(referenced, root);
        }
        match schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            Some(choices) => choices.iter().flat_map(|choice| Self::allowed_by(choice, root)).collect(),
            None if Self(schema).type_name() == "null" => Vec::new(),
            None => vec![Self(schema)],
        }
    }

    /// Returns the form's first JSON type, or `any` if it allows every type.
    pub fn type_name(self) -> &'a str {
        let types = &self.0["type"];
        types.as_str().or(types[0].as_str()).unwrap_or("any")
    }

    /// Returns the only strings that the form allows, or nothing if it has no such list.
    pub fn allowed_words(self) -> impl Iterator<Item = &'a str> {
        let listed = self.0["enum"].as_array().into_iter().flatten();
        listed.chain([&self.0["const"]]).filter_map(Value::as_str)
    }

    pub fn known_keys(self) -> impl Iterator<Item = &'a String> {
        self.0["properties"].as_object().into_iter().flat_map(Map::keys)
    }

    pub fn required_keys(self) -> impl Iterator<Item = &'a str> {
        self.0["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// For a variant of an enum, returns the key that names the variant, such as `kill`.
    pub fn variant_key(self) -> Option<&'a str> {
        self.required_keys().next()
    }

    /// Returns the schema for the value of `key`, or `None` if the form does not allow that key.
    pub fn schema_of_key(self, key: &str) -> Option<&'a Value> {
        let for_other_keys = Some(&self.0["additionalProperties"]).filter(|schema| **schema != false);
        self.0["properties"].get(key).or(for_other_keys)
    }

    /// Converts a scalar. Returns `None` if `text` is not of this form's type, and an error if it has the right type
    /// but an invalid value.
    pub fn parse_scalar(self, text: &str) -> Option<Result<Value, String>> {
        match self.type_name() {
            "string" => Some(self.check_string(text)?.map(|()| text.into())),
            "boolean" => text.to_lowercase().parse::<bool>().ok().map(|flag| Ok(flag.into())),
            "integer" => {
                let number: i64 = text.parse().ok()?;
                Some(self.check_range(text, number as f64).map(|()| number.into()))
            }
            "number" => {
                let number: f64 = text.parse().ok()?;
                Some(self.check_range(text, number).map(|()| number.into()))
            }
            _ => None,
        }
    }

    /// Returns `None` if the form allows only certain words, and `text` is not one of them.
    fn check_string(self, text: &str) -> Option<Result<(), String>> {
        match self.0["format"].as_str() {
            Some(Span::FORMAT) => Some(text.parse::<Span>().map(drop)),
            Some(Size::FORMAT) => Some(text.parse::<Size>().map(drop)),
            Some(Cpu::FORMAT) => Some(text.parse::<Cpu>().map(drop)),
            Some(Selector::FORMAT) => Some(text.parse::<Selector>().map(drop)),
            Some(JsonPath::FORMAT) => Some(text.parse::<JsonPath>().map(drop)),
            Some("regex") => Some(check_regex(text)),
            _ => {
                let allows_any_text = self.allowed_words().next().is_none();
                (allows_any_text || self.allowed_words().any(|word| word == text)).then_some(Ok(()))
            }
        }
    }

    fn check_range(self, text: &str, number: f64) -> Result<(), String> {
        let min = self.0["minimum"].as_f64().unwrap_or(f64::MIN);
        let max = self.0["maximum"].as_f64().unwrap_or(f64::MAX);
        if (min..=max).contains(&number) { Ok(()) } else { Err(format!("{text} is not {}", self.describe())) }
    }

    /// Returns a description of the form, worded to follow "must be".
    pub fn describe(self) -> String {
        let range = match (self.0.get("minimum"), self.0.get("maximum")) {
            (Some(min), Some(max)) => format!(" from {min} to {max}"),
            (Some(min), None) => format!(" of {min} or more"),
            _ => String::new(),
        };
        let words: Vec<&str> = self.allowed_words().collect();
        match (self.type_name(), self.0["format"].as_str()) {
            (_, Some(Span::FORMAT)) => "a duration such as `5s`".to_owned(),
            (_, Some(Size::FORMAT)) => "a size such as `64MiB`".to_owned(),
            (_, Some(Cpu::FORMAT)) => "an amount of CPU such as `100m`".to_owned(),
            (_, Some(Selector::FORMAT)) => "a member such as `leader`".to_owned(),
            ("string", _) if !words.is_empty() => format!("`{}`", words.join("` or `")),
            ("string", _) => "text".to_owned(),
            ("boolean", _) => "`true` or `false`".to_owned(),
            ("integer", _) => format!("a whole number{range}"),
            ("number", _) => format!("a number{range}"),
            ("array", _) => "a list such as `[a, b]`".to_owned(),
            _ => "a mapping of keys to values".to_owned(),
        }
    }
}

fn check_regex(text: &str) -> Result<(), String> {
    let Err(error) = regex::Regex::new(text) else { return Ok(()) };
    // Only the error's last line is shown, because its earlier lines just repeat the pattern.
    let error = error.to_string();
    Err(format!("not a regular expression ({})", error.lines().last().unwrap_or_default()))
}
