//! Settings from the builder and a file, and the errors for bad ones.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use fanfare::{Error, Node, NodeBuilder, Notice};

use crate::support::*;

struct File(PathBuf);

impl File {
    fn new(text: &str) -> Self {
        let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(unique_name() + ".toml");
        std::fs::write(&path, text).unwrap();
        Self(path)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

#[track_caller]
fn assert_refused(settings: NodeBuilder, naming: &str) {
    match settings.open() {
        Err(Error::Invalid(text)) => assert!(text.contains(naming), "{text}"),
        other => panic!("{naming} gave {other:?}"),
    }
}

#[test]
fn a_file_sets_what_the_builder_leaves_open() {
    let name = unique_name();
    let file = File::new(&format!(
        "\u{feff}domain = '{name}'\r\nport = 1\noffload = false\nrepair_buffer = '1MiB'\n\
         stall_timeout = 'never'\n[[subject]]\npattern = 't'\nmulticast_group = '239.78.0.1'"
    ));
    let a = Node::builder().config(&file.0).port(27_601).open().unwrap();
    let mut consumer = consumer(&Node::builder().domain(name).port(27_601).open().unwrap(), "t");
    send(&mut supplier(&a, "t"), 0..1);
    expect(&mut consumer, 0..1);
    assert!(!a.stats().offload);
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    assert_refused(domain().mtu(100), "mtu is 100");
    assert_refused(domain().dscp(64), "dscp is 64");
    assert_refused(domain().port(0), "port");
    assert_refused(domain().group_count(0), "group_count");
    assert_refused(domain().first_group([10, 0, 0, 1].into()), "10.0.0.1");
    assert_refused(domain().first_group([239, 255, 255, 255].into()), "last group");
    assert_refused(domain().socket_buffer(1), "socket_buffer");
    assert_refused(domain().stall_timeout(Duration::ZERO), "stall_timeout");
    assert_refused(domain().domain(""), "domain");
    assert_refused(domain().interface("no-such-interface"), "lo");
}

#[test]
fn a_bad_file_is_refused_with_the_cause() {
    assert_refused(domain().config("no-such-file.toml"), "no-such-file.toml");
    for (text, naming) in
        [("prot = 1", "prot"), ("close_timeout = 'soon'", "soon"), ("\nmulticast_ttl = 300", "line 2")]
    {
        assert_refused(domain().config(&File::new(text).0), naming);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_clamped_socket_buffer_is_a_notice_that_names_the_setting() {
    let [node] = nodes(domain().socket_buffer(1 << 30));
    let clamped = notice(&node, |notice| matches!(notice, Notice::BufferClamped { .. }).then_some(notice));
    assert!(clamped.to_string().contains("net.core.rmem_max"), "{clamped}");
}

#[test]
fn the_hook_runs_on_each_thread_that_the_node_starts() {
    let (started, threads) = mpsc::channel();
    let hook = move |name: &str| _ = started.send((name.to_owned(), std::thread::current()));
    let [node] = nodes(domain().on_thread_start(hook));
    let _running = consumer(&node, "t").spawn(Vec::new()).unwrap();
    // Whether the node has anything to log depends on the host.
    let mut threads =
        std::iter::from_fn(|| threads.recv_timeout(LONG).ok()).filter(|(name, _)| name != "fanfare-tracing");
    let mut started = [(); 2].map(|()| threads.next().unwrap());
    started.sort_by(|a, b| a.0.cmp(&b.0));
    for ((name, thread), expected) in started.iter().zip(["fanfare-handler", "fanfare-reactor"]) {
        assert_eq!((name.as_str(), thread.name()), (expected, Some(expected)));
    }
}

/// Changing the environment is unsafe beside other threads, so this test runs itself again in a new process.
#[test]
fn the_environment_wins_over_the_file_and_loses_to_the_builder() {
    const NAME: &str = "settings::the_environment_wins_over_the_file_and_loses_to_the_builder";
    if std::env::var_os("FANFARE_TEST_CHILD").is_some() {
        assert!(!Node::from_env().unwrap().stats().offload, "the file is read");
        assert_refused(Node::builder().env().interface("from-the-builder"), "from-the-builder");
        return;
    }
    let file = File::new("interface = 'from-the-file'\noffload = false");
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", NAME])
        .envs([("FANFARE_TEST_CHILD", "1"), ("FANFARE_INTERFACE", "127.0.0.1")])
        .env("FANFARE_DOMAIN", unique_name())
        .env("FANFARE_CONFIG", &file.0)
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&child.stdout);
    assert!(child.status.success() && said.contains("1 passed"), "{said}");
}

#[test]
fn a_group_that_switches_flood_or_that_needs_a_source_is_refused() {
    let refused = [
        ("224.0.0.251", "reserved"),
        ("232.1.2.3", "source-specific"),
        ("239.128.0.5", "MAC address"),
        ("225.0.0.9", "MAC address"),
    ];
    for (group, reason) in refused {
        let group: std::net::Ipv4Addr = group.parse().unwrap();
        assert_refused(domain().discovery_group(group), reason);
        assert_refused(domain().multicast_group("t", group), reason);
    }
    assert_refused(domain().first_group([239, 127, 255, 200].into()).group_count(1000), "MAC address");
}
