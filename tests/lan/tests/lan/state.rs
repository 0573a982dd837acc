//! Late joiners and rolling upgrades, between processes.

use fanfare_test_process::Process;

use crate::network::{on_host, on_lan};

#[test]
#[ignore = "needs a private LAN"]
fn a_consumer_that_joins_a_hundred_thousand_busy_keys_under_loss_ends_with_the_suppliers_state() {
    on_lan("2 --loss 1", |lan| {
        let config = lan.file("empty.toml", "");
        let supplier = lan.peer(1, "state-supply", &config).listening();
        let [consumer, supplier] =
            [lan.peer(2, "state-join", &config), supplier].map(|peer| peer.wait().exits(0));
        eprintln!("{:?} {:?}", supplier.err.last(), consumer.err.last());
        assert_eq!((consumer.counter("digest"), consumer.counter("lost")), (supplier.counter("digest"), 0));
        assert!(consumer.counter("history") > 40_000 && supplier.counter("repairs") > 0);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn programs_with_an_older_and_a_newer_version_of_a_trait_exchange_events_in_both_directions() {
    on_lan("2", |_| {
        let programs = [(1, env!("CARGO_BIN_EXE_older")), (2, env!("CARGO_BIN_EXE_newer"))];
        let [older, newer] =
            programs.map(|(host, program)| Process::start(&mut on_host(host, program.as_ref(), "")));
        assert_eq!(older.wait().exits(0).out, [r#"Quote { symbol: "INIT", price: 2.5 }"#]);
        assert_eq!(
            newer.wait().exits(0).out,
            [r#"Quote { price: 1.5, venue: None, symbol: "ACME", size: 0 }"#]
        );
    });
}
