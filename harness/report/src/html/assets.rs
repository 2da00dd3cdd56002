//! The styles and scripts that are inlined in the pages. A page's scripts are joined into one module, so they share
//! one scope.

macro_rules! joined {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../../assets/", $file))),+) };
}

pub(super) const PAGE_STYLE: &str = joined!("theme.css", "page.css");
pub(super) const TIMELINE_STYLE: &str = joined!("timeline.css");
pub(super) const QUALIFICATION_STYLE: &str = joined!("qualification.css");
pub(super) const QUALIFICATION_SCRIPT: &str = joined!("page.js");
pub(super) const SUMMARY_SCRIPT: &str = joined!("page.js", "filter.js");
pub(super) const TIMELINE_SCRIPT: &str =
    joined!("page.js", "view.js", "lanes.js", "latency.js", "timeline.js", "input.js", "logs.js");
