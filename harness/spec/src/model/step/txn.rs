//! The `txn` step.

use super::Get;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Txn {
    #[serde(default, rename = "if")]
    pub when: Vec<Guard>,
    #[serde(default)]
    pub then: Vec<TxnOperation>,
    #[serde(default, rename = "else")]
    pub otherwise: Vec<TxnOperation>,
    /// Whether `if` is expected to be true. The default is true.
    pub holds: Option<bool>,
}

impl Txn {
    /// Whether an operation in either branch says what its reply must be.
    pub fn has_expecting_operation(&self) -> bool {
        self.then.iter().chain(&self.otherwise).any(TxnOperation::has_expectation)
    }

    /// Returns the guards of the transaction and of those inside it.
    pub fn all_guards(&self) -> impl Iterator<Item = &Guard> {
        let nested = self.then.iter().chain(&self.otherwise).flat_map(|operation| match operation {
            TxnOperation::Txn(nested) => &nested.when[..],
            TxnOperation::Put(_) | TxnOperation::Del(_) | TxnOperation::Get(_) => &[],
        });
        self.when.iter().chain(nested)
    }

    /// Returns the operations of both branches, with those of a nested transaction in its place.
    pub fn all_operations(&self) -> Vec<TxnOperation> {
        let flatten = |operation: &TxnOperation| match operation {
            TxnOperation::Txn(nested) => nested.resolve().all_operations(),
            TxnOperation::Put(_) | TxnOperation::Del(_) | TxnOperation::Get(_) => vec![operation.clone()],
        };
        self.then.iter().chain(&self.otherwise).flat_map(flatten).collect()
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum Guard {
    Equals(Pair),
    Absent(String),
    Compare(Comparison),
}

/// Takes one of `version`, `create-revision`, `mod-revision`, `value` and `lease`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Comparison {
    pub key: String,
    /// Compares every key that starts with `key`.
    #[serde(default)]
    pub prefix: bool,
    #[serde(default)]
    pub is: Relation,
    pub version: Option<u32>,
    /// A number, or the name of a saved revision.
    pub create_revision: Option<String>,
    /// A number, or the name of a saved revision.
    pub mod_revision: Option<String>,
    pub value: Option<String>,
    /// The name of a lease.
    pub lease: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Relation {
    #[default]
    Equal,
    NotEqual,
    Greater,
    Less,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum TxnOperation {
    Put(Pair),
    Del(String),
    Get(Box<TxnRead>),
    Txn(NestedTxn),
}

impl TxnOperation {
    pub fn has_expectation(&self) -> bool {
        match self {
            Self::Put(_) | Self::Del(_) => false,
            Self::Get(read) => read.get.has_expectation(),
            Self::Txn(nested) => nested.holds.is_some() || nested.resolve().has_expecting_operation(),
        }
    }
}

/// A read inside a transaction. Its expectations are optional, and are checked if its branch runs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct TxnRead {
    #[serde(flatten)]
    pub get: Get,
}

/// A transaction inside a transaction. It cannot hold a third.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NestedTxn {
    #[serde(default, rename = "if")]
    when: Vec<Guard>,
    #[serde(default)]
    then: Vec<NestedOperation>,
    #[serde(default, rename = "else")]
    otherwise: Vec<NestedOperation>,
    /// Whether `if` is expected to be true. The default is true.
    holds: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
enum NestedOperation {
    Put(Pair),
    Del(String),
    Get(Box<TxnRead>),
}

impl NestedTxn {
    /// Returns the same transaction in the form of an outer one.
    pub fn resolve(&self) -> Txn {
        let resolve = |operation: &NestedOperation| match operation.clone() {
            NestedOperation::Put(pair) => TxnOperation::Put(pair),
            NestedOperation::Del(key) => TxnOperation::Del(key),
            NestedOperation::Get(read) => TxnOperation::Get(read),
        };
        let [then, otherwise] = [&self.then, &self.otherwise].map(|branch| branch.iter().map(resolve).collect());
        Txn { when: self.when.clone(), then, otherwise, holds: self.holds }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pair {
    pub key: String,
    pub value: String,
}
