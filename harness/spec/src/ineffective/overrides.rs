//! Overrides, from a case, a matrix or the command line, that change nothing.

use crate::model::{Origin, Override, Plan};
use crate::problem::{Problem, Problems};

/// Keys that are read before any override is applied.
const READ_BEFORE_OVERRIDES: [&str; 3] = ["cases", "matrix", "breaks"];

/// Returns why overriding `key` has no effect on this plan, or `None` if it may have one.
fn why_unused(plan: &Plan, key: &str) -> Option<String> {
    let first_part = key.split('.').next().unwrap_or(key);
    let declared = &plan.scenario.values;
    let value_name = if declared.contains_key(key) {
        key
    } else if READ_BEFORE_OVERRIDES.contains(&first_part) {
        return Some(format!("`{first_part}` cannot be overridden, so setting `{key}` changes nothing"));
    } else {
        key.strip_prefix("values.")?.split('.').next()?
    };
    // Steps in Rust use their values only as they run.
    let may_be_used = plan.steps.is_empty() || plan.values.was_used(value_name);
    (!may_be_used).then(|| format!("nothing uses `$({value_name})`, so setting it changes nothing"))
}

/// Marks each plan whose case or matrix sets something that is not used. If a command-line flag sets something that is
/// not used, reports a problem instead.
///
/// `plans` are all plans of one file. A matrix or a flag applies to every case, so it is enough if one case uses the
/// key that is set.
pub(crate) fn mark_unused_overrides(plans: &mut [Plan], problems: &mut Problems) {
    for index in 0..plans.len() {
        let mut found = Vec::new();
        for Override { key, origin } in &plans[index].overrides {
            let Some(message) = why_unused(&plans[index], key) else { continue };
            let is_used_by_another_case = || plans.iter().any(|plan| why_unused(plan, key).is_none());
            match *origin {
                Origin::Matrix { .. } | Origin::Flag(_) if is_used_by_another_case() => {}
                Origin::Case { line } | Origin::Matrix { line } => {
                    found.push(Problem::new(problems.file, line, message));
                }
                // Every plan has the same flags, so a flag is reported only once.
                Origin::Flag(flag) if index == 0 => problems.add(0, format!("`{flag} {key}`: {message}")),
                Origin::Flag(_) => {}
            }
        }
        plans[index].ineffective.extend(found);
    }
}
