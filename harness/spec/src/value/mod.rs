//! Values that a file gives as text, such as `90s`, `64KiB` and `leader`.

mod cpu;
mod json_path;
mod selector;
mod size;
mod span;
mod version;

pub use cpu::Cpu;
pub use json_path::JsonPath;
pub use selector::Selector;
pub use size::Size;
pub use span::Span;
pub use version::Version;
