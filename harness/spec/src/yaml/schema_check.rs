//! Holds a YAML tree against the schema of a Rust type, and reports every difference.

use crate::problem::{Problems, suggest};
use crate::value::{JsonPath, Selector, Size, Span};
use crate::yaml::{Node, Shape};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<T>().to_value()
}

/// Reads `node` as a `T`, whose schema is `root`. A wrong optional key is reported and left out, so that the rest of the
/// value can still be validated. `name` is what messages call the node.
pub(crate) fn decode<T: DeserializeOwned>(root: &Value, name: &str, node: &Node, problems: &mut Problems) -> Option<T> {
    let value = Walk { root, problems }.value(root, name, node)?;
    serde_json::from_value(value).map_err(|error| problems.add(node.line, error.to_string())).ok()
}

struct Walk<'a, 'b> {
    root: &'a Value,
    problems: &'a mut Problems<'b>,
}

impl<'a> Walk<'a, '_> {
    fn wrong(&mut self, line: usize, message: String) -> Option<Value> {
        // A reference that could not be filled in is the mistake, and not what was left in its place.
        if !self.problems.found.iter().any(|known| known.line == line && known.message.starts_with("unknown value")) {
            self.problems.add(line, message);
        }
        None
    }

    /// The forms that `schema` allows, with references followed and null left out.
    fn forms(&self, schema: &'a Value) -> Vec<&'a Value> {
        if let Some(target) = schema["$ref"].as_str().and_then(|pointer| self.root.pointer(&pointer[1..])) {
            return self.forms(target);
        }
        match schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            Some(choices) => choices.iter().flat_map(|choice| self.forms(choice)).collect(),
            None if type_of(schema) == "null" => Vec::new(),
            None => vec![schema],
        }
    }

    fn value(&mut self, schema: &'a Value, name: &str, node: &Node) -> Option<Value> {
        self.problems.go_on()?;
        // A step has dozens of forms, and its one key finds the right one quickest.
        if let ([entry], Some(choices)) = (node.entries(), schema["oneOf"].as_array())
            && let Some(form) = choices.iter().find(|form| form["required"][0] == entry.key)
        {
            return self.object(form, name, node);
        }
        let forms = self.forms(schema);
        let (mut objects, mut arrays) = (Vec::new(), Vec::new());
        for &form in &forms {
            match type_of(form) {
                "any" => return Some(node.to_json()),
                "object" => objects.push(form),
                "array" => arrays.push(form),
                _ => {}
            }
        }
        let found = match &node.shape {
            _ if node.is_null() => "nothing".to_owned(),
            Shape::Map(_) if objects.len() > 1 => return self.tagged(&objects, name, node),
            Shape::Map(_) if objects.len() == 1 => return self.object(objects[0], name, node),
            Shape::Map(_) => "a mapping".to_owned(),
            Shape::List(items) if !arrays.is_empty() => {
                let items: Vec<_> = items.iter().map(|item| self.value(&arrays[0]["items"], name, item)).collect();
                return items.into_iter().collect();
            }
            Shape::List(_) => "a list".to_owned(),
            Shape::Scalar { text, .. } => {
                match forms.iter().filter_map(|form| scalar(form, text)).min_by_key(Result::is_err) {
                    Some(Ok(value)) => return Some(value),
                    Some(Err(why)) => return self.wrong(node.line, format!("`{name}`: {why}")),
                    None => {
                        let words: Vec<&str> = forms.iter().flat_map(|form| words(form)).collect();
                        if !words.is_empty() {
                            return self
                                .wrong(node.line, format!("`{name}` cannot be `{text}`; {}", suggest(text, words)));
                        }
                        format!("`{text}`")
                    }
                }
            }
        };
        let mut wanted: Vec<String> = forms.iter().map(|form| describe(form)).collect();
        wanted.dedup();
        if objects.len() > 1 {
            let example = objects[0]["required"][0].as_str().unwrap_or_default();
            let example = if example == "kill" { "kill: leader".to_owned() } else { format!("{example}: ...") };
            wanted = vec![format!("a name and its value, such as `{example}`")];
        }
        self.wrong(node.line, format!("`{name}` must be {}, but it is {found}", wanted.join(" or ")))
    }

    /// A mapping whose one key says which of `forms` it is.
    fn tagged(&mut self, forms: &[&'a Value], name: &str, node: &Node) -> Option<Value> {
        let [entry] = node.entries() else {
            let keys: Vec<&str> = node.entries().iter().map(|entry| entry.key.as_str()).collect();
            let advice = "start each with its own `- `, and indent its settings under it";
            return self
                .wrong(node.line, format!("a {name} has one key, but this has [{}]; {advice}", keys.join(", ")));
        };
        match forms.iter().find(|form| form["required"][0] == entry.key) {
            Some(form) => self.object(form, name, node),
            None => {
                let known = forms.iter().filter_map(|form| form["required"][0].as_str());
                self.wrong(entry.line, format!("unknown {name} `{}`; {}", entry.key, suggest(&entry.key, known)))
            }
        }
    }

    fn object(&mut self, form: &'a Value, name: &str, node: &Node) -> Option<Value> {
        let known = || form["properties"].as_object().into_iter().flat_map(Map::keys);
        let mut fields = Map::new();
        let mut advice = Vec::new();
        for entry in node.entries() {
            self.problems.go_on()?;
            let value = match (form["properties"].get(&entry.key), &form["additionalProperties"]) {
                (Some(schema), _) => self.value(schema, &entry.key, &entry.value),
                (None, Value::Bool(false)) => {
                    advice.push(suggest(&entry.key, known()));
                    self.wrong(entry.line, format!("unknown key `{}` in `{name}`; {}", entry.key, advice.last()?))
                }
                (None, schema) => self.value(schema, &entry.key, &entry.value),
            };
            fields.extend(value.map(|value| (entry.key.clone(), value)));
        }
        let required = form["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let missing: Vec<&str> = required.filter(|key| !fields.contains_key(*key)).collect();
        for key in &missing {
            let misspelt = advice.iter().any(|advice| advice.contains(&format!("`{key}`")));
            if node.get(key).is_none() && !misspelt {
                self.wrong(node.line, format!("`{name}` has no `{key}`; add one"));
            }
        }
        missing.is_empty().then_some(Value::Object(fields))
    }
}

fn type_of(schema: &Value) -> &str {
    schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or("any")
}

fn words(form: &Value) -> impl Iterator<Item = &str> {
    form["enum"].as_array().into_iter().flatten().chain([&form["const"]]).filter_map(Value::as_str)
}

/// `text` read as `form`: `None` if it is another kind of thing, and an error if it is a bad one of that kind.
fn scalar(form: &Value, text: &str) -> Option<Result<Value, String>> {
    let in_range = |number: f64, value: Value| {
        let (least, most) =
            (form["minimum"].as_f64().unwrap_or(f64::MIN), form["maximum"].as_f64().unwrap_or(f64::MAX));
        (least..=most).contains(&number).then_some(value).ok_or(format!("{text} is not {}", describe(form)))
    };
    let checked = match (type_of(form), form["format"].as_str()) {
        ("string", Some(Span::FORMAT)) => text.parse::<Span>().map(drop),
        ("string", Some(Size::FORMAT)) => text.parse::<Size>().map(drop),
        ("string", Some(Selector::FORMAT)) => text.parse::<Selector>().map(drop),
        ("string", Some(JsonPath::FORMAT)) => text.parse::<JsonPath>().map(drop),
        ("string", Some("regex")) => regex::Regex::new(text).map(drop).map_err(|error| {
            format!("not a regular expression ({})", error.to_string().lines().last().unwrap_or_default())
        }),
        ("string", _) if words(form).next().is_none() || words(form).any(|word| word == text) => Ok(()),
        ("boolean", _) => return text.to_lowercase().parse::<bool>().ok().map(|flag| Ok(flag.into())),
        ("integer", _) => return text.parse::<i64>().ok().map(|number| in_range(number as f64, number.into())),
        ("number", _) => return text.parse::<f64>().ok().map(|number| in_range(number, number.into())),
        _ => return None,
    };
    Some(checked.map(|()| text.into()))
}

fn describe(form: &Value) -> String {
    let range = match (form.get("minimum"), form.get("maximum")) {
        (Some(least), Some(most)) => format!(" from {least} to {most}"),
        (Some(least), None) => format!(" of {least} or more"),
        _ => String::new(),
    };
    match (type_of(form), form["format"].as_str()) {
        (_, Some(Span::FORMAT)) => "a duration such as `5s`".to_owned(),
        (_, Some(Size::FORMAT)) => "a size such as `64MiB`".to_owned(),
        (_, Some(Selector::FORMAT)) => "a member such as `leader`".to_owned(),
        ("string", _) if words(form).next().is_some() => {
            format!("`{}`", words(form).collect::<Vec<_>>().join("` or `"))
        }
        ("string", _) => "text".to_owned(),
        ("boolean", _) => "`true` or `false`".to_owned(),
        ("integer", _) => format!("a whole number{range}"),
        ("number", _) => format!("a number{range}"),
        ("array", _) => "a list such as `[a, b]`".to_owned(),
        _ => "a mapping of keys to values".to_owned(),
    }
}
