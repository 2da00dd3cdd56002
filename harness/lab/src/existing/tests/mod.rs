//! Tests of the existing lab. They need no cluster: `fake_api` stands in for one.

mod details;
mod fake_api;
mod fake_run;
mod guards;
mod journal;
mod permissions;
