//! The `exec` step: runs a command, and compares its outcome with what the step expects.

use crate::backend::{Backend, CommandOutcome, values};
use crate::record::{Member, StepError};
use anyhow::anyhow;
use quorate_spec::secrets::redact_output;
use quorate_spec::{Exec, Plan};
use std::time::Duration;

const DEFAULT_LIMIT: Duration = Duration::from_mins(1);
/// A failure quotes at most this many bytes from the end of the output.
const QUOTED_BYTES: usize = 800;

pub(super) async fn run(lab: &dyn Backend, exec: &Exec, plan: &Plan, member: Option<&Member>) -> Result<(), StepError> {
    let limit = exec.within.map_or(DEFAULT_LIMIT, |span| span.0);
    let command = values::fill(lab, exec.command.clone(), member).await?;
    let files = values::fill(lab, exec.files.clone(), member).await?;
    let outcome = lab.exec(&Exec { command, files, ..exec.clone() }, plan, member, limit).await?;
    check_outcome(exec, &outcome, limit)
}

fn check_outcome(exec: &Exec, outcome: &CommandOutcome, limit: Duration) -> Result<(), StepError> {
    let CommandOutcome { status, output, .. } = outcome;
    let has_expected_status = status.is_some_and(|status| (status != 0) == exec.fails);
    if has_expected_status && exec.output.as_ref().is_none_or(|wanted| output.contains(wanted)) {
        return Ok(());
    }
    if let Some(why) = outcome.why_cut_short().filter(|_| has_expected_status) {
        return Err(anyhow!("the text was not found before {why}").into());
    }
    let saying = exec.output.as_ref().map_or(String::new(), |wanted| format!(", saying `{}`", redact_output(wanted)));
    let expected = format!("`{}` to {}{saying}", exec.command[0], if exec.fails { "fail" } else { "succeed" });
    let end = status.map_or(format!("no end within {limit:?}"), |status| format!("status {status}"));
    let redacted = redact_output(output.trim());
    let tail = &redacted[redacted.ceil_char_boundary(redacted.len().saturating_sub(QUOTED_BYTES))..];
    let saw = format!("{end}, and the output `{}`", tail.replace('\n', " | "));
    Err(StepError::Failed { check: "exec", expected, saw, timed: status.is_none() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_command_must_end_as_the_step_says() {
        let holds = |exec: serde_json::Value, status: Option<i64>| {
            let outcome = CommandOutcome { container: String::new(), status, output: "permission denied".into() };
            check_outcome(&serde_json::from_value(exec).unwrap(), &outcome, DEFAULT_LIMIT).is_ok()
        };
        let plain = json!({"command": ["x"]});
        assert_eq!([Some(0), Some(1), None].map(|status| holds(plain.clone(), status)), [true, false, false]);
        let failing = json!({"command": ["x"], "fails": true, "output": "denied"});
        assert_eq!([Some(0), Some(1), None].map(|status| holds(failing.clone(), status)), [false, true, false]);
        assert!(!holds(json!({"command": ["x"], "output": "granted"}), Some(0)));
    }

    #[test]
    fn text_that_is_missing_from_an_output_at_the_limit_is_no_failure_of_the_command() {
        let outcome = |size| CommandOutcome { container: String::new(), status: Some(0), output: " ".repeat(size) };
        let check = |exec, size| check_outcome(&serde_json::from_value(exec).unwrap(), &outcome(size), DEFAULT_LIMIT);
        let (saying, limit) = (json!({"command": ["x"], "output": "done"}), CommandOutcome::MAX_OUTPUT_BYTES);
        assert!(matches!(check(saying.clone(), limit - 1), Err(StepError::Failed { .. })));
        assert!(matches!(check(saying, limit), Err(StepError::Broke(_))));
        assert!(check(json!({"command": ["x"]}), limit).is_ok());
    }
}
