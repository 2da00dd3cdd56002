//! Registers the passwords in a pod's spec, so that they are redacted wherever a log or an event quotes them.

use super::flags::command_words;
use k8s_openapi::api::core::v1::Pod;
use quorate_spec::secrets;

pub(super) fn remember(pod: &Pod) {
    secrets::remember_secret_names_in(&serde_json::to_value(pod).unwrap_or_default());
    let Some(spec) = &pod.spec else { return };
    for container in spec.containers.iter().chain(spec.init_containers.iter().flatten()) {
        for variable in container.env.iter().flatten() {
            secrets::remember_environment_variable(&variable.name, variable.value.as_deref().unwrap_or_default());
        }
        let command: Vec<&str> = command_words(container).collect();
        secrets::remember_in_text(&command.join(" "));
    }
}
