//! Loom's models of the hand-overs between threads.
//!
//! Each model runs on the library's own source, where it must pass, and on a weakened copy, where it must fail.

mod stand_ins;
mod streams;
mod waiting;

/// What `build.rs` has made.
#[allow(unused, reason = "the models use a part of each file")]
mod copies {
    include!(concat!(env!("OUT_DIR"), "/copies.rs"));
}
