//! The `exec` step: runs a command, and compares its outcome with what the step expects.

use crate::backend::{Backend, CommandOutcome, values};
use crate::record::{Logs, Member, StepError};
use anyhow::{Result, anyhow};
use quorate_spec::secrets::redact_output;
use quorate_spec::{Exec, Plan};
use regex::Regex;
use std::time::Duration;

const DEFAULT_LIMIT: Duration = Duration::from_mins(1);
/// A failure quotes at most this many bytes from the end of the output.
const QUOTED_BYTES: usize = 800;

pub(super) async fn run(lab: &dyn Backend, exec: &Exec, plan: &Plan, member: Option<&Member>) -> Result<(), StepError> {
    let limit = exec.within.map_or(DEFAULT_LIMIT, |span| span.0);
    let command = values::fill(lab, exec.command.clone(), member).await?;
    let files = values::fill(lab, exec.files.clone(), member).await?;
    let outcome = lab.exec(&Exec { command, files, ..exec.clone() }, plan, member, limit).await?;
    check_outcome(exec, &outcome, &lab.context().logs, limit)
}

/// The kubelet rotates a long log, and then returns only its end. The pod's saved log still has the start.
fn has_printed(text: &str, outcome: &CommandOutcome, logs: &Logs) -> Result<bool> {
    Ok(outcome.output.contains(text) || logs.find(&outcome.container, 0, &Regex::new(&regex::escape(text))?)?.is_some())
}

fn check_outcome(exec: &Exec, outcome: &CommandOutcome, logs: &Logs, limit: Duration) -> Result<(), StepError> {
    let CommandOutcome { status, output, .. } = outcome;
    let has_expected_status = status.is_some_and(|status| (status != 0) == exec.fails);
    if has_expected_status && exec.output.as_ref().map_or(Ok(true), |text| has_printed(text, outcome, logs))? {
        return Ok(());
    }
    let saying = exec.output.as_ref().map_or(String::new(), |wanted| format!(", saying `{}`", redact_output(wanted)));
    let expected = format!("`{}` to {}{saying}", exec.command[0], if exec.fails { "fail" } else { "succeed" });
    let end = status.map_or(format!("no end within {limit:?}"), |status| format!("status {status}"));
    // The lost end of the output could have the text, or the error that a `must-fail` names.
    if let Some(why) = outcome.why_cut_short() {
        return Err(anyhow!("{why}; expected {expected}, and saw {end}").into());
    }
    let redacted = redact_output(output.trim());
    let tail = &redacted[redacted.ceil_char_boundary(redacted.len().saturating_sub(QUOTED_BYTES))..];
    let saw = format!("{end}, and the output `{}`", tail.replace('\n', " | "));
    Err(StepError::Failed { check: "exec", expected, saw, timed: status.is_none() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Recorder;
    use quorate_judge::history::Role;
    use serde_json::{Value, json};

    /// Checks a command whose pod's saved log has the line `early`.
    fn check(exec: &Value, status: Option<i64>, output: &str) -> Result<(), StepError> {
        let folder = tempfile::tempdir().unwrap();
        let recorder = Recorder::create(&folder.path().join("history.jsonl"), Default::default()).unwrap();
        let logs = Logs::new(folder.path(), &recorder).unwrap();
        logs.add("exec-1", Role::Other, jiff::Timestamp::now() + Duration::from_secs(1), "early");
        let outcome = CommandOutcome { container: "exec-1".to_owned(), status, output: output.to_owned() };
        check_outcome(&serde_json::from_value(exec.clone()).unwrap(), &outcome, &logs, DEFAULT_LIMIT)
    }

    #[test]
    fn a_command_must_end_as_the_step_says() {
        let holds = |exec: &Value, status: Option<i64>| check(exec, status, "permission denied").is_ok();
        let plain = json!({"command": ["x"]});
        assert_eq!([Some(0), Some(1), None].map(|status| holds(&plain, status)), [true, false, false]);
        let failing = json!({"command": ["x"], "fails": true, "output": "denied"});
        assert_eq!([Some(0), Some(1), None].map(|status| holds(&failing, status)), [false, true, false]);
        assert!(!holds(&json!({"command": ["x"], "output": "granted"}), Some(0)));
    }

    #[test]
    fn text_from_before_the_rotation_of_a_pods_log_counts() {
        assert!(check(&json!({"command": ["x"], "output": "early"}), Some(0), "late").is_ok());
    }

    #[test]
    fn a_command_whose_output_reached_the_limit_can_pass_but_not_fail() {
        let output = " ".repeat(CommandOutcome::MAX_OUTPUT_BYTES);
        let (plain, saying) = (json!({"command": ["x"]}), json!({"command": ["x"], "output": "done"}));
        assert!(matches!(check(&saying, Some(0), &output[1..]), Err(StepError::Failed { .. })));
        assert!(matches!(check(&saying, Some(0), &output), Err(StepError::Broke(_))));
        assert!(matches!(check(&plain, Some(1), &output), Err(StepError::Broke(_))));
        assert!(check(&plain, Some(0), &output).is_ok());
    }
}
