//! The other programs that this one is. A lab's operator image holds a copy of whichever program runs the scenario,
//! and starts it under one of these names.

use quorate_lab::images::{AGENT_PROGRAM, OPERATOR_PROGRAM, OWN_PROGRAMS, RELAY_PROGRAM};
use std::path::PathBuf;
use std::process::ExitCode;

/// Checks the environment of a process that is to make labs. It may start the process again, so it comes before all else.
pub(crate) fn prepare_for_labs() -> Result<(), String> {
    quorate_lab::wait::slowness()?;
    quorate_lab::follow_docker_context().map_err(|error| error.to_string())
}

/// Prepares the process. If it was started under another program's name, runs that program and returns its status.
pub(crate) fn dispatch() -> Option<ExitCode> {
    // A user's crate may compile in a second provider, and rustls then has no default.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let name = PathBuf::from(std::env::args_os().next()?).file_name()?.to_str()?.to_owned();
    if !OWN_PROGRAMS.contains(&name.as_str()) {
        return None;
    }
    let program = async {
        match name.as_str() {
            OPERATOR_PROGRAM => quorate_operator::main().await,
            AGENT_PROGRAM => quorate_lab::node_agent::main().await,
            RELAY_PROGRAM => quorate_lab::relay::main().await,
            _ => quorate_lab::shaper::main(),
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
