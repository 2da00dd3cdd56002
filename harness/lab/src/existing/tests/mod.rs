//! Tests of the existing lab. They need no cluster: `fake_api` stands in for one.

mod aggregated_apis;
mod borrowed_namespaces;
mod clean_races;
mod deletion;
mod details;
mod fake_api;
mod fake_discovery;
mod fake_run;
mod guards;
mod journal;
mod permissions;
mod storage;
mod target_namespaces;
