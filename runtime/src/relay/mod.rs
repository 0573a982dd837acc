//! Forwarding events between networks.

mod crossing;

pub use crossing::{leave, leave_loss, network_id};
