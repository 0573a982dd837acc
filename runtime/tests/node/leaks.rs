//! An event never leaves under weaker protection than its subject's.

use fanfare::relay::{Relay, Route};
use fanfare::{Key, NodeBuilder, Replies, StructuredConsumer, StructuredEvent, StructuredSupplier};

use crate::support::*;

fn key(byte: u8) -> [Key; 1] {
    [[byte; 32].into()]
}

/// A domain in which `pay.#` has a key of its own.
fn protected() -> NodeBuilder {
    domain().keys(key(1)).subject_keys("pay.#", key(2))
}

#[test]
fn a_route_is_refused_if_it_takes_a_protected_subject_to_one_that_is_not() {
    let route = |pattern: &str| Route::new("near", "far", pattern);
    for (far, route, is_allowed) in [
        (domain(), route("#"), false),
        (domain().keys(key(1)), route("pay.eu"), false),
        (domain().keys(key(1)), route("#.eu"), false),
        (protected(), route("pay.#").rename("pay", "open"), false),
        (domain(), route("#").expose("pay.eu"), false),
        (domain(), route("news.#"), true),
        (protected(), route("#"), true),
        (domain(), route("#").expose("pay.#"), true),
        (domain(), route("pay.eu").expose("pay.eu"), true),
    ] {
        let what = format!("{route:?}");
        match Relay::builder()
            .named_network("near", protected())
            .named_network("far", far)
            .route(route)
            .open()
        {
            Ok(_) => assert!(is_allowed, "{what}"),
            Err(error) => assert!(
                !is_allowed && error.to_string().contains("pay.# has a key of its own"),
                "{what}: {error}"
            ),
        }
    }
}

#[test]
fn dead_letters_of_a_protected_subject_need_its_key() {
    let [node] = nodes(protected().subject_keys("other.#", key(3)));
    let consumer = |pattern, subject| node.consumer(pattern).dead_letter_subject(subject);
    for subject in ["dead", "other.dead"] {
        let refusal = consumer("pay.eu", subject).open::<TicksConsumer>().unwrap_err().to_string();
        assert!(refusal.contains("pay.# has a key of its own"), "{refusal}");
    }
    consumer("pay.eu", "pay.dead").open::<TicksConsumer>().unwrap();
    consumer("pay.eu", "dead").expose("pay.#").open::<TicksConsumer>().unwrap();

    let mut news = consumer("news", "dead").open::<TicksConsumer>().unwrap();
    assert!(news.add_pattern("pay.eu").unwrap_err().to_string().contains("pay.# has a key of its own"));
}

#[test]
fn a_request_on_a_protected_subject_is_answered() {
    let [here, there] = nodes(protected());
    let mut responder: StructuredConsumer = there.consumer("pay.eu").replies().open().unwrap();
    let mut caller: StructuredSupplier = here.supplier("pay.eu").open().unwrap();
    caller.wait_for_consumers(1, LONG).unwrap();
    let mut replies: Replies<StructuredEvent> = caller.request(&StructuredEvent::default()).unwrap();

    let reply = StructuredEvent::default().with_field("balance", 7);
    responder.recv_timeout(LONG).unwrap().meta().responder().unwrap().send(&reply);
    assert_eq!(replies.first(LONG), Ok(reply));
}
