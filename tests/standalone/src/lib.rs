//! Uses the macros with no prelude, no dependency but a renamed `fanfare`, and strict lints. Compiling is the test.

#![no_implicit_prelude]
#![forbid(unsafe_code, missing_docs, missing_debug_implementations)]
#![deny(warnings, unreachable_pub, unused_qualifications)]

use ::events::{Archived, Meta};
use ::std::collections::BTreeMap;
use ::std::fmt::Debug;
use ::std::option::Option;
use ::std::string::String;
use ::std::vec::Vec;

/// A struct with named fields.
#[::events::data]
#[derive(Debug)]
pub struct Book {
    /// A key.
    #[key]
    pub venue: String,
    /// A renamed field.
    #[fanfare(rename = "levels")]
    pub bids: BTreeMap<u32, Pair<f64>>,
}

/// A generic tuple struct.
#[::events::data]
#[derive(Debug)]
pub struct Pair<T>(pub T, pub Option<T>);

/// A unit struct.
#[::events::data]
#[derive(Debug)]
pub struct Nothing;

/// An enum.
#[::events::data]
#[derive(Debug)]
pub enum Reason {
    /// No payload.
    News,
    /// Unnamed fields.
    Other(String, Nothing),
    /// Named fields.
    Limit {
        /// A scalar.
        percent: f32,
    },
}

/// Every form of parameter.
#[::events::interface]
pub trait Quotes {
    /// Scalars and text.
    fn quote(&mut self, #[key] symbol: &str, price: f64, size: u32);
    /// Archives.
    fn book(&mut self, book: &Archived<Book>, more: &[Archived<Book>], raw: &[u8]);
    /// Owned values, and a default body.
    #[event(priority = 100)]
    fn halted(&mut self, meta: &Meta, reason: Reason, venues: Vec<String>) {}
    /// No parameters, and the name of a control.
    fn close(&mut self);
}

/// No method borrows.
#[::events::interface]
pub trait Ticks {
    /// A shared receiver.
    fn tick(&self, count: u64);
}

/// No methods.
#[::events::interface]
pub trait Silent {}
