//! What a log reports about its durable subscriptions and their dead letters.

use std::time::SystemTime;

use fanfare::{Filter, Pattern};

/// The stored side of a durable name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subscription {
    /// The name that the subscription's consumers share.
    pub name: String,
    /// The subjects that the subscription covers.
    pub pattern: Pattern,
    /// The filter that the recorder applies for the subscription.
    pub filter: Filter,
    /// How often a record is handed over before it is a dead letter. `u32::MAX` is no limit.
    pub attempts: u32,
    /// The id of the first record that is not acknowledged.
    pub position: u64,
    /// How many records have been handed over, or sent again, and are not acknowledged.
    pub unacknowledged: u64,
    /// How many dead letters the subscription has.
    pub dead_letters: u64,
    /// How many records were removed before the subscription had read them, or while they were dead letters.
    pub lost: u64,
}

/// A record that a subscription has given up on. [`Log::get`](crate::Log::get) has the event.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The record's id.
    pub id: u64,
    /// When the subscription gave up on the record.
    pub time: SystemTime,
    /// How often the record was handed over.
    pub attempts: u32,
    /// Why the last attempt failed.
    pub reason: String,
}
