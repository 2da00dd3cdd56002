//! Running the commands of steps.

use super::{Inner, Lab};
use crate::docker::{Ended, Shell};
use crate::images::{Component, Image, Images};
use crate::record::{Member, StepError};
use anyhow::Result;
use quorate_judge::history::Role;
use quorate_spec::{Exec, Plan};
use std::time::Duration;

const LIMIT: Duration = Duration::from_mins(1);
/// The log that commands' output goes to in `containers`. On Kubernetes each has a pod whose name starts so.
const LOG: &str = "exec";

impl Images {
    pub(crate) async fn of_exec(&self, exec: &Exec, plan: &Plan) -> Result<Image> {
        let name = exec.image.as_deref().unwrap_or(Component::Tools.name());
        match (Component::ALL.into_iter().find(|component| component.name() == name), exec.version.as_deref()) {
            (Some(Component::Etcd), None) => self.etcd_of(plan).await,
            (Some(component), version) => self.get(component, version).await,
            (None, _) => self.named(name, &plan.source).await,
        }
    }
}

impl Lab {
    /// Runs a program on this machine.
    pub async fn run(&self, words: &[String]) -> Result<()> {
        crate::kubernetes::remember_secrets(&self.objects()?).await;
        self.kubernetes()?.run(&self.fill(words.to_vec(), None).await?, &self.source).await
    }

    /// Runs it beside `member`, or with none by itself. A command that does not end as it should is the system's failure.
    pub async fn exec(&self, exec: &Exec, plan: &Plan, member: Option<&Member>) -> Result<(), StepError> {
        let (image, limit) = (self.images.of_exec(exec, plan).await?, exec.within.map_or(LIMIT, |span| span.0));
        let (command, files) = self.fill((exec.command.clone(), exec.files.clone()), member).await?;
        let ended = match &self.inner {
            Inner::Kind(kubernetes) => {
                crate::kubernetes::remember_secrets(&kubernetes.cluster.objects).await;
                kubernetes.exec(&Exec { command, files, ..exec.clone() }, &image, limit).await?
            }
            Inner::Containers(containers) => {
                let files: Vec<_> = files.into_iter().map(|(name, text)| (format!("/lab/{name}"), text)).collect();
                let ended = match member.map(|member| containers.service(&member.name)).transpose()? {
                    Some(service) => {
                        service.shell.run(&Shell::write_all(&files)).await?;
                        service.run_beside(&image, &command, limit).await?
                    }
                    None => {
                        containers.bench().await?.run(&Shell::write_all(&files)).await?;
                        containers.run_on_bench(&image, &command, limit).await?
                    }
                };
                self.logs.add_output(LOG, Role::Other, &ended.output);
                ended
            }
        };
        judge(exec, &ended, limit)
    }
}

fn judge(exec: &Exec, Ended { status, output, .. }: &Ended, limit: Duration) -> Result<(), StepError> {
    let as_wanted = status.is_some_and(|status| (status != 0) == exec.fails);
    if as_wanted && exec.output.as_ref().is_none_or(|wanted| output.contains(wanted)) {
        return Ok(());
    }
    let saying = exec.output.as_ref().map_or(String::new(), |wanted| format!(", saying `{wanted}`"));
    let expected = format!("`{}` to {}{saying}", exec.command[0], if exec.fails { "fail" } else { "succeed" });
    let end = status.map_or(format!("no end within {limit:?}"), |status| format!("status {status}"));
    let said = quorate_spec::secrets::redact(output.trim());
    let last_words = &said[said.ceil_char_boundary(said.len().saturating_sub(800))..];
    let saw = format!("{end}, and the output `{}`", last_words.replace('\n', " | "));
    Err(StepError::Failed { check: "exec", expected, saw, timed: status.is_none() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_command_must_end_as_the_step_says() {
        let holds = |exec: serde_json::Value, status: Option<i64>| {
            let ended = Ended { container: String::new(), status, output: "permission denied".into() };
            judge(&serde_json::from_value(exec).unwrap(), &ended, LIMIT).is_ok()
        };
        let plain = json!({"command": ["x"]});
        assert_eq!([Some(0), Some(1), None].map(|status| holds(plain.clone(), status)), [true, false, false]);
        let failing = json!({"command": ["x"], "fails": true, "output": "denied"});
        assert_eq!([Some(0), Some(1), None].map(|status| holds(failing.clone(), status)), [false, true, false]);
        assert!(!holds(json!({"command": ["x"], "output": "granted"}), Some(0)));
    }
}
