//! The relay is a pod or a container that opens connections and sends DNS queries on Quorate's behalf. It is used when a
//! cluster can be reached only through its API server, or a lab only through Docker's API.
//!
//! Quorate speaks HTTP/2 to the relay, over one connection:
//!
//! - `CONNECT` opens a TCP stream to an address.
//! - `POST` sends a DNS message to an address, and returns the reply.
//! - `PUT` allows one more address: the cluster IP of a Service, which is not known when the relay starts.
//! - `GET` checks that the relay is alive.
//!
//! If that connection is lost, Quorate never reconnects, so the loss cannot go unnoticed.

mod client;
mod container;
mod job;
mod on_node;
mod server;
#[cfg(test)]
mod tests;

pub(crate) use client::{Relay, record_stalls};
pub(crate) use container::{USER, transport_to};
pub(crate) use job::{RelayJob, delete_job, is_relay};
pub(crate) use on_node::NodeRelays;
pub use server::main;
