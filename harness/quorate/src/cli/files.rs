//! The commands that list, validate and create scenario files. None needs Docker.

use super::options::{FileType, Selection};
use super::{CommandError, CommandResult, Status};
use crate::output::console::{print, sanitize, sanitize_json, sanitize_line};
use crate::scenarios::{self, select};
use quorate_report::counted;
use quorate_spec::Problem;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

pub(super) fn list(selection: &Selection, json: bool) -> CommandResult {
    let plans = selection.plans(&scenarios::loader())?;
    if json {
        let rows = plans.iter().map(|plan| {
            let scenario = &plan.scenario;
            json!({
                "name": scenario.name, "case": plan.case, "lab": scenario.lab.to_string(), "tags": scenario.tags,
                "description": scenario.description, "source": scenario.source, "file": plan.source.to_string(),
            })
        });
        print(&sanitize_json(&format!("{:#}", rows.collect::<Value>())));
        return Ok(Status::AsExpected);
    }
    let width = plans.iter().map(|plan| plan.name().len()).max().unwrap_or(0);
    for plan in &plans {
        let line = format!("{:width$}  {:10}  {}", plan.name(), plan.scenario.lab, plan.scenario.tags.join(", "));
        print(sanitize_line(&line).trim_end());
    }
    Ok(Status::AsExpected)
}

pub(super) fn validate(files: &[String]) -> CommandResult {
    let plans = select::plans(&scenarios::loader(), files)?;
    // The cases of a file share their steps, so the set removes duplicate problems.
    let ineffective: BTreeSet<Problem> = plans.iter().flat_map(|plan| plan.ineffective.clone()).collect();
    if !ineffective.is_empty() {
        return Err(CommandError::Problems(ineffective.into_iter().collect()));
    }
    for plan in &plans {
        let steps = counted(plan.steps.len(), "step");
        print(&sanitize_line(&format!("{}: {} ({}, {steps})", plan.source, plan.name(), plan.scenario.lab)));
    }
    let note = if plans.is_empty() { " (targets and kind configs are checked, but not counted)" } else { "" };
    print(&format!("no problems, {}{note}", counted(plans.len(), "scenario")));
    Ok(Status::AsExpected)
}

fn schema_text(of: FileType) -> String {
    match of {
        FileType::Scenario => format!("{:#}", quorate_spec::scenario_schema()),
        FileType::Target => format!("{:#}", quorate_spec::target_schema()),
    }
}

pub(super) fn schema(of: FileType) -> CommandResult {
    print(&schema_text(of));
    Ok(Status::AsExpected)
}

/// A file that `quorate init` can write.
struct Template {
    file_type: FileType,
    /// The stem of the default file name, and of the schema's file name.
    stem: &'static str,
    text: &'static str,
    /// The prefix of the `name` that is written in the file.
    name_prefix: &'static str,
    /// Tells the user what to do with the file. The file's path is appended.
    next_step: &'static str,
}

const SCENARIO_TEMPLATE: Template = Template {
    file_type: FileType::Scenario,
    stem: "scenario",
    text: include_str!("../../templates/scenario.yaml"),
    name_prefix: "mine/",
    next_step: "run it with: quorate run",
};

const TARGET_TEMPLATE: Template = Template {
    file_type: FileType::Target,
    stem: "target",
    text: include_str!("../../templates/target.yaml"),
    name_prefix: "",
    next_step: "fill it in, and then: quorate qualify --target",
};

pub(super) fn init(file: Option<PathBuf>, lab: &str, is_target: bool) -> CommandResult {
    let template = if is_target { TARGET_TEMPLATE } else { SCENARIO_TEMPLATE };
    let (file, name) = path_and_name(file, template.stem);
    let full_name = format!("{}{name}", template.name_prefix);
    create(&file, &template.text.replace("{name}", &full_name).replace("{lab}", lab))?;
    let schema = file.with_file_name(format!("{}.schema.json", template.stem));
    if !schema.exists() {
        create(&schema, &(schema_text(template.file_type) + "\n"))?;
    }
    let path = sanitize(&quorate_lab::quote(&file.to_string_lossy()));
    let cluster_flag = if lab == "existing" { " --context NAME" } else { "" };
    print(&format!("wrote {path}; {} {path}{cluster_flag}", template.next_step));
    Ok(Status::AsExpected)
}

/// Returns the path of a new file, and a scenario or target name derived from that path.
pub(super) fn path_and_name(file: Option<PathBuf>, default_stem: &str) -> (PathBuf, String) {
    let file = file.unwrap_or_default();
    let file = if file.is_dir() || file == Path::new("") { file.join(format!("{default_stem}.yaml")) } else { file };
    let stem = file.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<&str> = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = if words.is_empty() { default_stem.to_owned() } else { format!("{:.100}", words.join("-")) };
    (file, name)
}

/// Creates a new file. Fails if the file exists.
pub(super) fn create(file: &Path, text: &str) -> Result<(), CommandError> {
    let written = std::fs::create_dir_all(file.parent().unwrap_or(Path::new("")))
        .and_then(|()| std::fs::File::create_new(file))
        .and_then(|mut new| new.write_all(text.as_bytes()));
    written
        .map_err(|error| CommandError::Usage(format!("cannot create {}: {error}; name another file", file.display())))
}
