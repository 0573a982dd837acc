//! The log through its public API, with real files and loopback multicast.

mod durable;
mod files;
mod keeping;
mod persistent;
mod reading;
mod recording;
mod support;
