//! Faults in the network.

use crate::value::{Selector, Size, Span};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum PartitionChoice {
    /// Cuts these members off from the other members. Clients still reach them.
    Members(Selector),
    Detailed(Partition),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Partition {
    pub members: Selector,
    #[serde(default)]
    pub from: Side,
    #[serde(default)]
    pub direction: Direction,
    /// Answers each TCP packet with a reset, as a firewall that rejects does. No connection is then left waiting to
    /// retransmit when the partition ends.
    #[serde(default)]
    pub reset: bool,
    /// Cuts only the links to these members.
    pub only: Option<Selector>,
    /// Keeps the links to these members, which then reach both sides.
    pub except: Option<Selector>,
    /// Makes the links go down and up in turn.
    pub flap: Option<Flap>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Flap {
    /// How long the links are down each time. They are down first.
    pub down: Span,
    pub up: Span,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ResetChoice {
    /// Resets these members' connections with their peers.
    Members(Selector),
    Detailed(Reset),
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reset {
    pub members: Selector,
    #[serde(default)]
    pub from: Side,
}

impl ResetChoice {
    /// Returns the detailed form.
    pub fn resolve(self) -> Reset {
        match self {
            Self::Members(members) => Reset { members, from: Side::Peers },
            Self::Detailed(reset) => reset,
        }
    }
}

impl PartitionChoice {
    /// Returns the detailed form.
    pub fn resolve(&self) -> Partition {
        match self {
            Self::Members(members) => Partition {
                members: *members,
                from: Side::Peers,
                direction: Direction::Both,
                reset: false,
                only: None,
                except: None,
                flap: None,
            },
            Self::Detailed(partition) => partition.clone(),
        }
    }
}

/// The traffic to affect: that of the peer port, that of the client port, or all traffic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    #[default]
    Peers,
    Clients,
    Everyone,
}

/// Which packets are dropped, as seen from the selected members.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    #[default]
    Both,
    Inbound,
    Outbound,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Loss {
    pub members: Selector,
    #[schemars(range(min = 1, max = 99))]
    pub percent: u8,
    #[serde(default)]
    pub from: Side,
    #[serde(default)]
    pub direction: Direction,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delay {
    pub members: Selector,
    /// How long each packet is delayed.
    pub by: Span,
    #[serde(default)]
    pub to: Side,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Bandwidth {
    pub members: Selector,
    /// The bytes that each member may send per second, such as `64KiB`.
    pub per_second: Size,
    #[serde(default)]
    pub to: Side,
}
