//! The styles and scripts that the pages carry inline. A page's scripts form one module, and so share their names.

macro_rules! joined {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../assets/", $file))),+) };
}

pub(crate) const PAGE_STYLE: &str = joined!("theme.css", "page.css");
pub(crate) const TIMELINE_STYLE: &str = joined!("timeline.css");
pub(crate) const QUALIFICATION_STYLE: &str = joined!("qualification.css");
pub(crate) const QUALIFICATION_SCRIPT: &str = joined!("page.js");
pub(crate) const SUMMARY_SCRIPT: &str = joined!("page.js", "filter.js");
pub(crate) const TIMELINE_SCRIPT: &str =
    joined!("page.js", "view.js", "lanes.js", "latency.js", "timeline.js", "input.js");
