//! Durable consumers whose handlers fail, which cannot read a record, or whose log is replaced.

use std::sync::mpsc;

use fanfare::{Received, StructuredConsumer};
use fanfare_log::{ErrorKind, Log};

use crate::support::*;

#[test]
fn by_default_a_failing_event_is_tried_until_it_succeeds_and_the_consumer_says_why_it_is_stuck() {
    let fixture = Fixture::new();
    let _recorder = fixture.recorder();
    fixture.publish(0..2);
    let mut consumer = open(durable(&fixture));
    let mut database_is_away = |_: &Received<TicksConsumer>| Err("no database");
    for _ in 0..6 {
        assert_eq!(consumer.dispatch_retrying(&mut database_is_away, LONG), Ok(1));
    }

    let trouble = consumer.trouble().unwrap();
    assert!(trouble.kind() == ErrorKind::Failing && trouble.to_string().contains("no database"), "{trouble}");
    assert_eq!(handle(&mut consumer, 2), [0, 1]);
    assert_eq!((consumer.trouble(), fixture.log.subscriptions().unwrap()[0].dead_letters), (None, 0));
}

#[test]
fn by_default_no_number_of_restarts_makes_a_dead_letter() {
    let fixture = Fixture::new();
    let _recorder = fixture.recorder();
    fixture.publish(0..1);
    for attempt in 1..=8 {
        let mut consumer = open(durable(&fixture));
        let held = next(&mut consumer);
        assert_eq!(held.attempt(), attempt);
        consumer.close().unwrap();
    }
}

#[test]
fn a_consumer_is_told_of_each_dead_letter_once_also_of_one_that_its_predecessor_left() {
    let fixture = Fixture::new();
    let _recorder = fixture.recorder();
    fixture.publish(0..3);
    let mut first = open(durable(&fixture).attempts(1));
    let held = next(&mut first);
    first.close().unwrap();
    drop(held);

    let (tell, told) = mpsc::channel();
    let settings = durable(&fixture).attempts(1).on_dead_letter(move |letter| tell.send(letter.id).unwrap());
    let mut second = open(settings);
    next(&mut second).reject("bad");
    next(&mut second).ack();
    second.flush(LONG).unwrap();
    assert_eq!((told.try_iter().collect::<Vec<_>>(), second.dead_letters()), (vec![1, 2], 2));
}

#[test]
fn a_consumer_stops_at_a_record_that_it_cannot_read_which_stays_for_one_that_can() {
    #[fanfare::interface(rename = "Ticks")]
    trait Changed {
        fn tick(&mut self, n: &str);
    }
    let fixture = Fixture::new();
    let _recorder = fixture.recorder();
    fixture.publish(0..3);

    let mut changed = durable(&fixture).open::<ChangedConsumer>().unwrap();
    for _ in 0..2 {
        let error = changed.recv_timeout(LONG).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unreadable && error.to_string().contains("differs at `n`"),
            "{error}"
        );
    }
    changed.close().unwrap();
    assert_eq!(fixture.log.subscriptions().unwrap()[0].dead_letters, 0);
    assert_eq!(handle(&mut open(durable(&fixture)), 3), all(0..3));
}

#[test]
fn a_consumer_follows_a_log_that_is_made_anew_and_is_told() {
    let mut fixture = Fixture::new();
    let recorder = fixture.recorder();
    fixture.publish(0..3);
    let (tell, gaps) = mpsc::channel();
    let mut consumer = open(durable(&fixture).on_loss(move |gap| tell.send(gap.to_string()).unwrap()));
    handle(&mut consumer, 3);

    drop(recorder);
    let path = fixture.log.path().to_owned();
    fixture.log.destroy().unwrap();
    fixture.log = Log::create(path).unwrap();
    let _recorder = fixture.recorder();
    fixture.publish(3..5);
    assert_eq!(handle(&mut consumer, 2), [3, 4]);
    assert!(gaps.try_recv().unwrap().contains("replaced"));
}

#[test]
fn a_name_that_is_wider_than_its_log_is_refused() {
    let fixture = Fixture::new();
    let _recorder = fixture.recorder();
    let wide = fanfare_log::Durable::new(&fixture.node, "reader", "#").open_timeout(LONG);
    let refusal = wide.open::<StructuredConsumer>().unwrap_err().to_string();
    assert!(refusal.contains("wider than what the log records, which is ticks.#"), "{refusal}");
}
