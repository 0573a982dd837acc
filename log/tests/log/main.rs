//! The log through its public API, with real files and loopback multicast.

mod durable;
mod files;
mod persistent;
mod reading;
mod recording;
mod retention;
mod subjects;
mod support;
