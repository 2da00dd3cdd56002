//! Where a command's output goes: the terminal, and the folders that hold each run's evidence.

pub(crate) mod console;
mod folders;

pub(crate) use console::Console;
pub(crate) use folders::{COREFILE, EVENTS_FILE, Folders, HISTORY_FILE, OBJECTS_FILE};
