//! Links that are lossy, slow or narrow. The peers check order and content themselves.

use fanfare_test_process::Ended;

use crate::network::{Lan, on_lan};

/// Sends `events` of `bytes` each from host `from` to the two other hosts, and returns the supplier.
fn deliver(lan: &Lan, from: usize, events: u64, bytes: usize, settings: &str) -> Ended {
    let config = lan.file("links.toml", settings);
    let receive = |host| lan.peer(host, &format!("receive {events}"), &config).listening();
    let consumers: Vec<_> = (1..=3).filter(|host| *host != from).map(receive).collect();
    let supplier = lan.peer(from, &format!("send {events} {bytes} 2"), &config).wait().exits(0);
    for consumer in consumers {
        assert_eq!(consumer.wait().exits(0).counter("delivered"), events);
    }
    assert_eq!(supplier.counter("left_behind"), 0);
    supplier
}

#[track_caller]
fn assert_repairs(supplier: &Ended, percent: std::ops::Range<u64>) {
    let share = supplier.counter("repairs") * 100 / supplier.counter("datagrams");
    assert!(percent.contains(&share), "{:?}", supplier.err);
}

#[test]
#[ignore = "needs a private LAN"]
fn every_event_reaches_both_consumers_although_a_fifth_of_all_datagrams_is_lost() {
    on_lan("3 --loss 20", |lan| assert_repairs(&deliver(lan, 1, 200_000, 32, ""), 30..150));
}

#[test]
#[ignore = "needs a private LAN"]
fn a_flood_passes_slow_switch_ports_without_a_storm_of_repairs() {
    on_lan("3 --rate 50mbit", |lan| assert_repairs(&deliver(lan, 1, 20_000, 1024, ""), 0..25));
}

#[test]
#[ignore = "needs a private LAN"]
fn a_rate_below_that_of_the_link_spares_an_unpaced_supplier_all_loss() {
    on_lan("3 --rate 50mbit", |lan| {
        // Nothing holds this supplier back, so on a busy machine a consumer's own socket can overflow now and then.
        let needs_few_repairs = |_| {
            let supplier = deliver(lan, 1, 5000, 1024, "flow = 'unpaced'\nrate = '3MB'");
            supplier.counter("repairs") * 10 < supplier.counter("datagrams")
        };
        assert!((0..3).any(needs_few_repairs));
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn ten_megabytes_pass_a_small_socket_buffer_with_repairs_in_proportion_to_the_loss() {
    on_lan("3 --loss 1", |lan| {
        assert_repairs(&deliver(lan, 1, 1, 10_000_000, "socket_buffer = '208KiB'"), 1..10)
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn datagrams_follow_the_smallest_mtu_that_ipv4_allows() {
    on_lan("3 --loss 1 --mtu 576", |lan| {
        let supplier = deliver(lan, 1, 500, 5000, "");
        assert!(supplier.counter("datagrams") > 500 * 5000 / 576);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_host_with_a_smaller_mtu_supplies_the_others_and_hears_a_supplier_that_is_set_to_it() {
    on_lan("3 --wire", |lan| {
        lan.ip("-n h2 link set eth0 mtu 1000");
        lan.ip("link set p2 mtu 1000");
        for (from, settings) in [(2, ""), (1, "mtu = 1000")] {
            assert!(deliver(lan, from, 500, 5000, settings).counter("datagrams") > 500 * 5000 / 1000);
        }
    });
}
