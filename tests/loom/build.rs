//! Copies the library's own source files for the models, with loom's atomics and locks in place of the standard ones.
//!
//! It also makes copies with one ordering weakened or one step removed, on which the models must fail.

use std::path::Path;

const SENDER: &str = "../../multicast/src/sender";
const DRIVER: &str = "../../runtime/src/node/driver";

/// A text of the source, and what takes its place.
type Change = (&'static str, &'static str);

const FOR_LOOM: &[Change] = &[
    ("std::sync::atomic", "loom::sync::atomic"),
    ("use std::sync::Mutex;", "use loom::sync::Mutex;"),
    ("use std::sync::{Arc, Mutex};", "use {loom::sync::Mutex, std::sync::Arc};"),
    ("std::thread", "crate::stand_ins::thread"),
    ("thread_local!", "loom::thread_local!"),
    ("const { Cell::new(0) }", "Cell::new(0)"),
    ("SHORT_WAITS.get()", "SHORT_WAITS.with(Cell::get)"),
    ("SHORT_WAITS.set(", "std::hint::black_box::<u8>("),
    ("*unshared.committed.get_mut() = 0", "unshared.committed = AtomicUsize::new(0)"),
    ("mio::", "crate::stand_ins::"),
    ("crate::base::", "crate::stand_ins::"),
    ("crate::node::clock::", "crate::stand_ins::"),
    ("crate::node::io::", "crate::stand_ins::"),
    ("super::io::", "crate::stand_ins::"),
    ("super::runner::", "crate::stand_ins::"),
    ("self::wake_timer::", "crate::stand_ins::"),
    ("mod state;\nmod thread_waker;\nmod turn;\nmod wake_timer;", "use crate::stand_ins::turn;"),
    ("use crate::process::Process", "use fanfare_multicast::Process"),
    ("crate::ids::", "fanfare_multicast::"),
    ("use super::barrier::", "use crate::stand_ins::"),
    ("pub(super)", "pub"),
];

fn main() {
    let sender = |name, weakening| copy(name, SENDER, &["appender", "block", "limits"], weakening);
    let driver = |name, weakening| copy(name, DRIVER, &["mod", "state", "thread_waker"], weakening);
    let modules = [
        sender("sender", None),
        sender("sender_without_release", Some(("Ordering::Release", "Ordering::Relaxed"))),
        sender("sender_without_barrier", Some(("self.barrier.pass_often();", ""))),
        driver("driver", None),
        driver(
            "driver_without_second_look",
            Some(("if waker.is_woken() { Time::ZERO }", "if false { Time::ZERO }")),
        ),
        driver("driver_without_hand_over", Some(("state.wake_first_follower();", ""))),
    ];
    let out = std::env::var("OUT_DIR").expect("Cargo names a folder");
    std::fs::write(Path::new(&out).join("copies.rs"), modules.concat()).expect("the folder is writable");
}

/// A module called `name` that has the `files` of `folder`.
fn copy(name: &str, folder: &str, files: &[&str], weakening: Option<Change>) -> String {
    let mut module = String::new();
    for file in files {
        let path = format!("{folder}/{file}.rs");
        println!("cargo::rerun-if-changed={path}");
        let mut source = std::fs::read_to_string(&path).expect("the source is there");
        source.truncate(source.find("#[cfg(test)]").unwrap_or(source.len()));
        module += &if *file == "mod" { source } else { format!("pub mod {file} {{\n{source}}}\n") };
    }
    if let Some((text, _)) = weakening {
        assert!(module.contains(text), "{folder} no longer has `{text}`, so `{name}` would not be weakened");
    }
    let changed =
        FOR_LOOM.iter().copied().chain(weakening).fold(module, |text, (old, new)| text.replace(old, new));
    format!("pub mod {name} {{\n{changed}}}\n")
}
