//! The command among other programs: pipes, slow readers, and input that is hostile to a terminal or to memory.

use std::io::{BufRead, BufReader, PipeReader};

use fanfare_test_process::{Process, Signal};

use crate::log::{numbered, printed, scene, stop};
use crate::{Domain, eventually};

/// Starts `line`, with its output in a pipe that the test reads or not.
fn start_piped(domain: &Domain, line: &str) -> (Process, PipeReader) {
    let (reader, writer) = std::io::pipe().unwrap();
    (Process::start(domain.command(line).stdout(writer)).listening(), reader)
}

fn unread_bytes(pipe: &PipeReader) -> u64 {
    rustix::io::ioctl_fionread(pipe).unwrap()
}

#[test]
fn after_a_signal_pub_reads_its_pipe_to_the_end_or_says_what_it_left() {
    let domain = Domain::new();
    let mut sub = domain.start("sub x --fields").listening();
    let publisher = domain.start("pub x --stats").feed("{}\n");
    sub.line();

    let ended = publisher.signal(Signal::INT).feed(&numbered(0..500)).finish();
    // On a busy machine the moment for which it reads on can pass.
    let sent = ended.counter("sequenced");
    if sent == 501 {
        ended.exits(0)
    } else {
        ended.exits(3).says("the rest was not sent")
    };
    assert_eq!(sub.signal(Signal::INT).wait().exits(0).out.len() as u64, sent);
}

#[test]
fn sub_ends_when_its_reader_does_although_no_event_comes() {
    let (sub, reader) = start_piped(&Domain::new(), "sub x");
    drop(reader);
    sub.wait().exits(0);
}

#[test]
fn at_its_timeout_sub_prints_all_that_it_has_taken() {
    let domain = Domain::new();
    let started = std::time::Instant::now();
    let (sub, reader) = start_piped(&domain, "sub x --timeout 3s --stats");
    let taken = domain.run("pub x --stats", &numbered(0..2000)).exits(0).counter("sequenced");
    eventually(|| started.elapsed().as_millis() > 3500);

    assert_eq!(BufReader::new(reader).lines().count() as u64, taken);
    assert_eq!(sub.wait().exits(0).counter("queued"), 0);
}

#[test]
fn a_durable_subscriber_acknowledges_nothing_that_is_still_in_its_pipe() {
    let (domain, db) = scene();
    let recorder = domain.start(&format!("log record a {db}")).listening();
    domain.run("pub a --persistent", &numbered(0..10)).exits(0);

    let (sub, reader) = start_piped(&domain, "sub a --durable me --fields");
    eventually(|| unread_bytes(&reader) == numbered(0..10).len() as u64);
    let mut first_line = [0; 8];
    std::io::Read::read_exact(&mut &reader, &mut first_line).unwrap();
    drop(reader);
    sub.wait().exits(0);
    assert_eq!(printed(&domain, "sub a --durable me --fields --count 9"), numbered(1..10));
    stop(recorder);
}

#[test]
fn a_file_waits_for_a_consumer_that_pauses_beyond_the_stall_timeout() {
    let (domain, settings) = (Domain::new(), Domain::new());
    let config = settings.file("stall_timeout = '100ms'");
    let input = domain.file(&numbered(0..5000));
    let (sub, reader) = start_piped(&domain, "sub x --count 5000 --capacity 100");
    let publisher =
        domain.start(&format!("pub x {} --wait-for 1 --config {}", input.display(), config.display()));
    eventually(|| unread_bytes(&reader) > 0);
    let paused = std::time::Instant::now();
    eventually(|| paused.elapsed().as_millis() > 1000);

    assert_eq!(BufReader::new(reader).lines().count(), 5000);
    sub.wait().exits(0);
    publisher.wait().exits(0);
}

#[test]
fn input_that_would_fill_the_memory_is_refused_by_its_limit() {
    let domain = Domain::new();
    domain.run("pub x --config /dev/zero", "").exits(2).says("over the limit");
    domain.run("pub x --key-file /dev/zero", "").exits(2).says("over the limit");
    let lists = format!("{{\"a\":[{}[]]}}", "[],".repeat(5 << 20));
    domain.run("pub x", &lists).exits(2).says("over the limit of 4194304 values");
}

#[test]
fn what_cannot_be_kept_as_it_was_written_is_refused() {
    let domain = Domain::new();
    domain.run("pub x", r#"{"sum":98765432109876543.21}"#).exits(2).says("put it in quotes");
    let large_key = format!("{{\"k\":\"{}\"}}", "x".repeat(70_000));
    domain.run("pub x --last-values k", &large_key).exits(2).says("KEY_BYTES");
}

#[test]
fn no_argument_reaches_the_terminal_raw() {
    let domain = Domain::new();
    for text in ["a\x1b[2J", "a\u{202e}b", "a\nerror:forged"] {
        for line in [
            "pub x {}",
            "pub x --config {}",
            "pub x --key-file {}",
            "pub x --interface {}",
            "pub x --rate {}",
            "pub x --{}",
            "sub {}..",
            "sub x --filter {}=",
            "sub x --select {}[",
            "log query --db {}",
            "log list {}",
            "{}",
        ] {
            let ended = domain.run(&line.replace("{}", text), "");
            let is_raw =
                |said: &String| said.contains(['\x1b', '\u{202e}']) || said.starts_with("error:forged");
            assert!(ended.code != Some(0) && !ended.err.iter().any(is_raw), "{line}: {:?}", ended.err);
        }
    }
}
