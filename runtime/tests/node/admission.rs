//! Limits on who a node accepts.

use fanfare::{Node, Notice};

use crate::support::*;

fn denial(node: &Node) -> String {
    notice(node, |notice| matches!(notice, Notice::NotAdmitted { .. }).then(|| notice.to_string()))
}

#[test]
fn a_supplier_beyond_the_limit_is_told_and_is_let_in_when_another_ends() {
    let [here, there] = nodes(domain().max_suppliers("a", 1));
    // Until it has settled, a node keeps its events for any consumer that it lets in, also for a denied one.
    here.settle();
    let mut consumer = consumer(&there, "*");
    let [mut first, mut second, mut other] = ["a", "a", "b"].map(|subject| supplier(&here, subject));
    assert!([&here, &there].iter().all(|node| denial(node).contains("max_suppliers of 1")));
    for (supplier, n) in [(&mut second, 9), (&mut first, 0)] {
        supplier.tick(n).unwrap();
    }
    expect(&mut consumer, 0..1);
    other.tick(1).unwrap();
    expect(&mut consumer, 1..2);
    first.close().unwrap();
    second.wait_for_consumers(1, LONG).unwrap();
    second.tick(2).unwrap();
    expect(&mut consumer, 2..3);
}

#[test]
fn a_consumer_beyond_the_limit_is_told_and_is_let_in_when_another_leaves() {
    let [here, there] = nodes(domain().max_consumers("#", 1));
    here.settle();
    let mut ticks = supplier(&here, "a");
    let [mut first, mut second] = [(); 2].map(|()| consumer(&there, "a"));
    assert!([&here, &there].iter().all(|node| denial(node).contains("max_consumers of 1")));
    ticks.tick(0).unwrap();
    expect(&mut first, 0..1);
    drop(first);
    eventually(|| second.stats().suppliers == 1);
    ticks.tick(1).unwrap();
    expect(&mut second, 1..2);
}

#[test]
fn a_node_reads_only_itself_and_the_addresses_that_it_accepts() {
    for (accepted, expected) in [("127.0.0.0/8", &[0, 1][..]), ("10.0.0.1", &[0])] {
        let settings = domain();
        let (here, there) = (settings.clone().accept([accepted]).open().unwrap(), settings.open().unwrap());
        let mut consumer = consumer(&here, "a");
        for (node, n) in [(&here, 0), (&there, 1)] {
            let mut ticks = supplier(node, "a");
            ticks.tick(n).unwrap();
            ticks.close().unwrap();
        }
        assert_eq!((&drain(&mut consumer)[..], here.stats().blocked > 0), (expected, expected.len() == 1));
    }
    assert!(domain().accept(["10.0.0.0/33"]).open().unwrap_err().to_string().contains("10.0.0.0/33"));
}
