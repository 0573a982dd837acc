//! `fanfare export`, as Prometheus's own checker reads it.

use fanfare_test_process::{HANG_TIMEOUT, Process, Signal, command};

use crate::network::{on_host, on_lan};

#[test]
#[ignore = "needs a private LAN, curl and promtool"]
fn promtool_accepts_the_export_of_hostile_names_a_supplier_that_is_held_back_and_a_silent_node() {
    on_lan("3", |lan| {
        let _export = Process::start(&mut lan.fanfare(3, "export"))
            .saying("listening on http://127.0.0.1:9473/metrics");
        let subjects =
            [r#"a."},b="c"#, r"a.\", r"a.\n", "a.\u{202e}\u{2066}", r"a.\u{202e}\u{2066}", "a.日本語{}"];
        let mut sub = Process::start(&mut lan.fanfare(2, "sub a.*")).listening();
        let _hostile = subjects.map(|subject| {
            let publisher = Process::start(lan.fanfare(1, "pub --wait-for 1").arg(subject)).feed("{}\n");
            sub.line();
            publisher
        });
        let curl = |host, url: &str| {
            Process::start(&mut on_host(host, "curl".as_ref(), &format!("-fsS --noproxy * {url}"))).finish()
        };
        // Curl's code for a refused connection.
        curl(1, "http://10.77.0.3:9473/metrics").exits(7);

        let mut stopping = Process::start(&mut lan.fanfare(2, "sub b --capacity 5")).listening();
        let config = lan.file("export.toml", "stall_timeout = \"never\"");
        let publisher =
            Process::start(lan.fanfare(1, "pub b --wait-for 1 --config").arg(config)).feed("{}\n");
        stopping.line();
        let _held = (stopping.signal(Signal::STOP), publisher.feed(&"{}\n".repeat(100)));
        let deadline = std::time::Instant::now() + HANG_TIMEOUT;
        let scrapes = std::iter::repeat_with(|| curl(3, "http://127.0.0.1:9473/metrics").exits(0).out);
        let lines = scrapes
            .take_while(|_| std::time::Instant::now() < deadline)
            .find(|lines| lines.iter().any(|line| line.starts_with("fanfare_supplier_holder{")))
            .expect("the supplier is held back");

        let count = |name: &str, value: &str| {
            lines.iter().filter(|line| line.starts_with(name) && line.ends_with(value)).count()
        };
        assert_eq!(count("fanfare_node_up{", "} 0"), 1);
        assert_eq!(count("fanfare_supplier_sequenced_total{", ""), subjects.len() + 1);
        assert_eq!(count("fanfare_consumer_delivered_total{", "} 6"), 1);
        let text = lines.join("\n") + "\n";
        assert!(!text.contains(['\u{202e}', '\u{2066}']));
        let check =
            |text: &str| Process::start(command("promtool").args(["check", "metrics"])).feed(text).finish();
        let checked = check(&text).exits(0);
        assert_eq!([checked.out, checked.err].concat(), [""; 0]);
        // It would have noticed a quote that was not escaped.
        check(&text.replace(r#"\""#, "\"")).exits(1);
    });
}
