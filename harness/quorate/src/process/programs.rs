//! The programs that are embedded in this binary: the reference operator and the lab's agents. A lab's operator image
//! contains a copy of the running binary, and the name that the copy is started under selects the program.

use quorate_lab::images::{AGENT_PROGRAM, OPERATOR_PROGRAM, OWN_PROGRAMS, RELAY_PROGRAM};
use quorate_lab::member_waits;
use std::path::PathBuf;
use std::process::ExitCode;

/// Checks the environment of a process that will create labs. This may re-execute the process, so call it first.
pub(crate) fn prepare_for_labs() -> Result<(), String> {
    quorate_lab::wait::slowness()?;
    quorate_lab::follow_docker_context().map_err(|error| error.to_string())
}

/// Sets up TLS for the process. If the process was started under an embedded program's name, runs that program and
/// returns its exit status.
pub(crate) fn run_embedded_program() -> Option<ExitCode> {
    // A user's crate may compile in a second crypto provider, and rustls then has no default provider.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let name = PathBuf::from(std::env::args_os().next()?).file_name()?.to_str()?.to_owned();
    if !OWN_PROGRAMS.contains(&name.as_str()) {
        return None;
    }
    let samples_waits = std::env::args_os().nth(1).is_some_and(|mode| mode == member_waits::MODE);
    let program = async {
        match name.as_str() {
            OPERATOR_PROGRAM => quorate_operator::main().await,
            AGENT_PROGRAM => quorate_lab::node_agent::main().await,
            RELAY_PROGRAM if samples_waits => member_waits::main(),
            RELAY_PROGRAM => quorate_lab::relay::main().await,
            #[cfg(target_os = "linux")]
            quorate_lab::images::SHAPER_PROGRAM => quorate_lab::shaper::main(),
            _ => anyhow::bail!("{name} runs only on Linux"),
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    Some(match runtime.map_err(anyhow::Error::from).and_then(|runtime| runtime.block_on(program)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{name}: {error:#}");
            ExitCode::FAILURE
        }
    })
}
