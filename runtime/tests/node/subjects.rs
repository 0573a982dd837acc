//! A consumer gets the subjects that it asked for, in its own domain, and nothing else.

use fanfare::{Error, Node};

use crate::support::*;

fn send_once(node: &Node, subject: &str) {
    let mut ticks = supplier(node, subject);
    send(&mut ticks, 0..1);
    ticks.close().unwrap();
}

fn queued_subjects(consumer: &mut TicksConsumer) -> Vec<String> {
    std::iter::from_fn(|| consumer.try_recv().ok()).map(|event| event.meta().subject().into()).collect()
}

#[test]
fn patterns_select_later_suppliers_even_on_one_group() {
    let [a, b] = nodes(domain().group_count(1));
    let cases: [(&str, &[&str]); 5] = [
        ("a.b", &["a.b"]),
        ("a.*", &["a.b"]),
        ("a.#", &["a", "a.b", "a.b.c"]),
        ("#.b", &["a.b", "A.b"]),
        ("#", &["a", "a.b", "a.b.c", "A.b"]),
    ];
    let consumers = cases.map(|(pattern, _)| consumer(&b, pattern));
    ["a", "a.b", "a.b.c", "A.b"].into_iter().for_each(|subject| send_once(&a, subject));
    for (mut consumer, (pattern, expected)) in consumers.into_iter().zip(cases) {
        assert_eq!(queued_subjects(&mut consumer), expected, "{pattern}");
    }
}

#[test]
fn an_event_that_matches_several_patterns_comes_once() {
    let [node] = nodes(domain());
    let mut consumer = node.consumer("a.*").pattern("*.b").pattern("c").open::<TicksConsumer>().unwrap();
    ["a.b", "d", "c"].into_iter().for_each(|subject| send_once(&node, subject));
    assert_eq!(queued_subjects(&mut consumer), ["a.b", "c"]);
}

#[test]
fn one_node_consumes_200_subjects() {
    let [a, b] = nodes(domain());
    let mut consumer = consumer(&b, "s.*");
    let mut suppliers: Vec<_> = (0..200).map(|n| supplier(&a, &format!("s.{n}"))).collect();
    suppliers.iter_mut().zip(0..).for_each(|(ticks, n)| send(ticks, n..n + 1));
    let mut got: Vec<_> = (0..200).map(|_| number(&consumer.recv_timeout(LONG).unwrap())).collect();
    got.sort_unstable();
    assert!(got.into_iter().eq(0..200));
}

#[test]
fn two_domains_on_the_same_groups_do_not_mix() {
    let open = || domain().group_count(1).discovery_group([239, 77, 254, 1].into()).open().unwrap();
    let (a, b) = (open(), open());
    let (mut ours, mut theirs) = (consumer(&a, "#"), consumer(&b, "#"));
    send_once(&a, "ours");
    send_once(&b, "theirs");
    assert_eq!(queued_subjects(&mut ours), ["ours"]);
    assert_eq!(queued_subjects(&mut theirs), ["theirs"]);
    eventually(|| a.stats().foreign > 0 || peer().is_some());
    assert_eq!(a.stats().peers, 0);
}

#[test]
fn malformed_subjects_and_patterns_are_refused() {
    let ([node], long) = (nodes(domain()), "x".repeat(257));
    for subject in ["", "a..b", "a.b*", "a.#.b", &long] {
        assert!(
            matches!(node.supplier(subject).open::<TicksSupplier>(), Err(Error::Invalid(_))),
            "{subject}"
        );
    }
    for pattern in ["", "a.", "a.#.b", "#.#", &long] {
        assert!(
            matches!(node.consumer(pattern).open::<TicksConsumer>(), Err(Error::Invalid(_))),
            "{pattern}"
        );
    }
}
