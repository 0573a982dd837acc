//! Typed events under loss. The peers check order and content themselves.

use crate::network::{Lan, on_lan};

/// Sends `ticks` small events, one of 16 MiB, one that is a byte larger, and a last small one.
fn reach_four_consumers(lan: &Lan, ticks: u64, offload: bool) {
    let config = lan.file(&format!("offload-{offload}.toml"), &format!("offload = {offload}\n"));
    let consumers = [2, 3, 4, 5].map(|host| lan.peer(host, &format!("consume {ticks}"), &config).listening());
    let supplier = lan.peer(1, &format!("supply {ticks} 4"), &config).wait().exits(0);
    let supplier = supplier.says("refused: the event takes").says("the limit is 16777216");
    assert_eq!(supplier.counter("sequenced"), ticks + 2);
    assert!(supplier.counter("repairs") > 0);
    for consumer in consumers {
        let consumer = consumer.wait().exits(0);
        assert_eq!(consumer.counter("delivered"), ticks + 2);
        assert!(consumer.counter("repaired") > 0);
        assert!(offload || consumer.counter("offload") == 0);
    }
}

#[test]
#[ignore = "needs a private LAN"]
fn two_million_events_and_the_largest_one_reach_four_consumers_once_each_and_in_order() {
    on_lan("5 --loss 1", |lan| reach_four_consumers(lan, 2_000_000, true));
}

#[test]
#[ignore = "needs a private LAN"]
fn events_and_the_largest_one_arrive_once_each_and_in_order_without_offload() {
    on_lan("5 --loss 1", |lan| reach_four_consumers(lan, 200_000, false));
}
