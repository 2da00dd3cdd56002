//! Conditions on logs and on the state of pods.

use super::{Condition, Found, Subjects};
use crate::runner::Stage;
use anyhow::Result;
use quorate_judge::history::Role;
use quorate_spec::{LogExpectation, PodExpectation, PodState, Since};
use regex::Regex;

/// Pods by the start of their names, or else members.
pub(super) fn picks<'a>(prefix: Option<&'a String>, subjects: &'a Subjects) -> impl Fn(&str, Role) -> bool + Copy + 'a {
    move |name, role| prefix.map_or(role == Role::Member && subjects.include(name), |prefix| name.starts_with(prefix))
}

pub(super) fn log<'a>(stage: &'a Stage, wanted: &'a LogExpectation, subjects: &'a Subjects) -> Result<Condition<'a>> {
    let text = wanted.contains.as_ref().or(wanted.matches.as_ref()).map_or("", String::as_str);
    let pattern = Regex::new(&if wanted.contains.is_some() { regex::escape(text) } else { text.to_owned() })?;
    let since = if wanted.since == Since::Start { 0 } else { stage.acted };
    let whose = wanted.pod.clone().unwrap_or_else(|| subjects.describe("any member"));
    let expected = format!("{} line with `{text}` from {whose}", if wanted.absent { "no" } else { "a" });
    let picks = picks(wanted.pod.as_ref(), subjects);
    Ok(Condition::new("log", expected, move || {
        let (logs, pattern) = (&stage.lab.logs, pattern.clone());
        async move {
            let sources = logs.sources(picks);
            // A misspelt name, or a log that could not be read, must not show that a line is absent.
            if sources.is_empty() {
                return Ok(Found::NotYet(format!("no such log among [{}]", logs.sources(|_, _| true).join(", "))));
            }
            for source in &sources {
                if let Some(line) = logs.find(source, since, &pattern)? {
                    return Ok(if wanted.absent {
                        Found::Wrong(format!("{source}: {line}"))
                    } else {
                        Found::unless(None)
                    });
                }
            }
            Ok(Found::unless((!wanted.absent).then(|| format!("none in [{}]", sources.join(", ")))))
        }
    }))
}

pub(super) fn pod<'a>(stage: &'a Stage, wanted: &'a PodExpectation, subjects: &'a Subjects) -> Condition<'a> {
    let whose = wanted.name.clone().unwrap_or_else(|| subjects.describe("every member"));
    let expected =
        format!("{}{whose} to be {}", wanted.count.map_or(String::new(), |count| format!("{count} of ")), wanted.state);
    let picks = picks(wanted.name.as_ref(), subjects);
    Condition::new("pod", expected, move || async move {
        let mut pods = stage.lab.view.pods_ever();
        pods.retain(|pod| picks(&pod.name, pod.role));
        // A misspelt name must not show that a pod is gone.
        if pods.is_empty() {
            return Ok(Found::NotYet("no such pod at any time".to_owned()));
        }
        pods.retain(|pod| pod.state != quorate_judge::history::PodState::Gone);
        let fits =
            |state: &str| state == wanted.state.to_string() || (wanted.state == PodState::Running && state == "Ready");
        let fitting = pods.iter().filter(|pod| fits(&pod.state.to_string())).count();
        // A member whose pod is missing is still one of "every member".
        let all = if wanted.name.is_some() { pods.len() } else { pods.len().max(stage.monitor.voters()) };
        let holds = match (wanted.state, wanted.count) {
            (PodState::Gone, _) => pods.is_empty(),
            (_, Some(count)) => fitting == count,
            (_, None) => fitting > 0 && fitting == subjects.0.as_ref().map_or(all, Vec::len),
        };
        let states: Vec<String> = pods
            .iter()
            .map(|pod| {
                format!(
                    "{} {}{}",
                    pod.name,
                    pod.state,
                    pod.reason.as_ref().map_or(String::new(), |why| format!(" ({why})"))
                )
            })
            .collect();
        Ok(Found::unless(
            (!holds).then(|| if states.is_empty() { "no such pod".to_owned() } else { states.join(", ") }),
        ))
    })
}
