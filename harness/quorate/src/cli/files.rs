//! The commands that find, check and start scenario files. None needs Docker.

use super::options::{FileType, Selection};
use super::{CommandError, CommandResult, Status, counted};
use crate::output::console::{print, sanitize, sanitize_json, sanitize_line};
use crate::scenarios::{self, select};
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
        print(
            sanitize_line(&format!(
                "{:width$}  {:10}  {}",
                plan.name(),
                plan.scenario.lab,
                plan.scenario.tags.join(", ")
            ))
            .trim_end(),
        );
    }
    Ok(Status::AsExpected)
}

pub(super) fn validate(files: &[String]) -> CommandResult {
    let plans = select::plans(&scenarios::loader(), files)?;
    // The cases of a file share their steps, and so their problems.
    let ineffective: BTreeSet<Problem> = plans.iter().flat_map(|plan| plan.ineffective.clone()).collect();
    if !ineffective.is_empty() {
        return Err(CommandError::Problems(ineffective.into_iter().collect()));
    }
    for plan in &plans {
        print(&sanitize_line(&format!(
            "{}: {} ({}, {})",
            plan.source,
            plan.name(),
            plan.scenario.lab,
            counted(plan.steps.len(), "step")
        )));
    }
    print(&format!("no problems, {}", counted(plans.len(), "scenario")));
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

pub(super) fn init(file: Option<PathBuf>, lab: &str, target: bool) -> CommandResult {
    let (usual, template, folder, next) = match target {
        true => (
            "target",
            include_str!("../../templates/target.yaml"),
            "",
            "fill it in, and then: quorate qualify --target",
        ),
        false => ("scenario", include_str!("../../templates/scenario.yaml"), "mine/", "run it with: quorate run"),
    };
    let (file, name) = path_and_name(file, usual);
    create(&file, &template.replace("{name}", &format!("{folder}{name}")).replace("{lab}", lab))?;
    let schema = file.with_file_name(format!("{usual}.schema.json"));
    if !schema.exists() {
        create(&schema, &(schema_text(if target { FileType::Target } else { FileType::Scenario }) + "\n"))?;
    }
    let shown = sanitize(&quorate_lab::quote(&file.to_string_lossy()));
    let cluster = if lab == "existing" { " --context NAME" } else { "" };
    print(&format!("wrote {shown}; {next} {shown}{cluster}"));
    Ok(Status::AsExpected)
}

/// The path of a new file, and a name for what is in it.
pub(super) fn path_and_name(file: Option<PathBuf>, usual: &str) -> (PathBuf, String) {
    let file = file.unwrap_or_default();
    let file = if file.is_dir() || file == Path::new("") { file.join(format!("{usual}.yaml")) } else { file };
    let stem = file.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<&str> = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = if words.is_empty() { usual.to_owned() } else { format!("{:.100}", words.join("-")) };
    (file, name)
}

/// It never replaces a file.
pub(super) fn create(file: &Path, text: &str) -> Result<(), CommandError> {
    let written = std::fs::create_dir_all(file.parent().unwrap_or(Path::new("")))
        .and_then(|()| std::fs::File::create_new(file))
        .and_then(|mut new| new.write_all(text.as_bytes()));
    written
        .map_err(|error| CommandError::Usage(format!("cannot create {}: {error}; name another file", file.display())))
}
