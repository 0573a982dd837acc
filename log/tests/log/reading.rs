//! Finding, deleting and replaying records.

use std::time::{Instant, UNIX_EPOCH};

use fanfare::{Filter, StructuredSupplier};
use fanfare_log::{ErrorKind, Speed};

use crate::support::*;

#[test]
fn any_query_and_any_deletion_agree_with_a_plain_list() {
    let (scene, mut random, mut model) = (Scene::new(), fastrand::Rng::with_seed(1), Vec::new());
    for _ in 0..150 {
        // A record's number is its id.
        let next = scene.log.status().unwrap().ids.end;
        let ids = scene.write(next..next + random.u64(1..12), 0).unwrap();
        let time = scene.log.get(ids.start).unwrap().unwrap().time();
        model.extend(ids.map(|id| (id, time)));
        let (ids, limit, step) =
            (random.u64(..next)..=random.u64(..next + 20), random.u64(..40), random.u64(1..4));
        let [since, until] = [model.len() / 2, model.len()].map(|most| model[random.usize(..most.max(1))].1);
        let (mut query, mut expected) = (scene.log.query().limit(limit), model.clone());
        if random.bool() {
            query = query.ids(ids.clone());
            expected.retain(|(id, _)| ids.contains(id));
        }
        if random.bool() {
            query = query.since(since).until(until);
            expected.retain(|(_, time)| (since..until).contains(time));
        }
        if random.bool() {
            query = query.filter(format!("n / {step} * {step} = $record_id"));
            expected.retain(|(id, _)| id % step == 0);
        }
        if random.bool() {
            query = query.backwards();
            expected.reverse();
        }
        let expected: Vec<_> = expected.iter().map(|(id, _)| *id).take(limit as usize).collect();
        assert_eq!(numbers(query.clone()), expected);
        if random.u8(..6) == 0 {
            assert_eq!(query.delete(), Ok(expected.len() as u64));
            model.retain(|(id, _)| !expected.contains(id));
        }
        assert_eq!(scene.log.status().unwrap().records, model.len() as u64);
    }
}

#[test]
fn both_languages_name_a_records_id_and_time_and_a_bad_filter_is_refused() {
    let scene = Scene::new();
    scene.write(0..5, 0).unwrap();
    let millis = scene.log.get(1).unwrap().unwrap().time().duration_since(UNIX_EPOCH).unwrap().as_millis();
    let etcl = Filter::etcl(&format!("$record_id > 3 and $record_time == {millis}")).unwrap();
    assert_eq!(numbers(scene.log.query().filter(etcl)), [3, 4]);
    assert_eq!(numbers(scene.log.query().filter(format!("$record_time <> {millis}"))), [0; 0]);
    assert_eq!(numbers(scene.log.query().subjects("other.#")), [0; 0]);
    assert_eq!(scene.log.query().filter("n >").delete().unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!((scene.log.query().delete(), scene.write(0..1, 0)), (Ok(5), Ok(6..7)));
}

#[test]
fn a_replay_stays_typed_and_is_no_faster_than_its_speed() {
    let scene = Scene::new();
    let recorder = scene.recorder();
    (0..3).for_each(|n| scene.publish(n..n + 1));
    drop(recorder);
    let [first, last] = [1, 3].map(|id| scene.log.get(id).unwrap().unwrap().event().meta().received());
    let mut consumer: TicksConsumer = scene.node.consumer("again").open().unwrap();
    let mut supplier: StructuredSupplier = scene.node.supplier("again").open().unwrap();
    let (started, mut handled) = (Instant::now(), Vec::new());
    assert_eq!(scene.log.query().records().unwrap().replay(&mut supplier, Speed::Times(0.25)), Ok(3));
    assert!(started.elapsed() >= last.duration_since(first).unwrap() * 4);
    assert_eq!(scene.log.query().backwards().records().unwrap().replay(&mut supplier, Speed::Full), Ok(3));
    while handled.len() < 6 {
        assert_ne!(consumer.dispatch(&mut handled, LONG), Ok(0));
    }
    assert_eq!(handled, [0, 1, 2, 2, 1, 0]);
}

#[test]
fn progress_moves_within_a_block() {
    let scene = Scene::new();
    scene.write(0..4, 0).unwrap();
    let mut records = scene.log.query().records().unwrap();
    assert_eq!([(); 4].map(|()| records.next().map(|_| records.progress()).unwrap()), [0.25, 0.5, 0.75, 1.0]);
}
