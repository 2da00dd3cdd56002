//! Tests of the existing lab that need no cluster.

mod permissions;
