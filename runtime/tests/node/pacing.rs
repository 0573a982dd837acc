//! The events that a consumer's `min_interval` must not hold back.

use std::time::Duration;

use fanfare::limits;

use crate::support::*;

#[fanfare::interface]
trait Store {
    fn put(&mut self, #[key] key: u64, bytes: &[u8]) {}
    #[request]
    fn get(&mut self, #[key] key: u64) -> u64 {
        key
    }
}

impl Store for () {}

#[test]
fn requests_with_one_key_are_all_answered() {
    let [node] = nodes(domain());
    let consumer: StoreConsumer = node.consumer("a").min_interval(Duration::MAX).open().unwrap();
    let (_server, mut store) =
        (consumer.spawn(()).unwrap(), node.supplier("a").open::<StoreSupplier>().unwrap());
    for mut replies in [(); 3].map(|()| store.get(7).unwrap()) {
        assert_eq!(replies.first(LONG), Ok(7));
    }
}

#[test]
fn known_keys_whose_values_grow_stay_within_the_limit() {
    let ([node], large) = (nodes(domain()), vec![0; limits::EVENT_BYTES]);
    let consumer: StoreConsumer = node.consumer("a").min_interval(Duration::MAX).open().unwrap();
    let (running, mut store) =
        (consumer.spawn(()).unwrap(), node.supplier("a").open::<StoreSupplier>().unwrap());
    let keys = (limits::PACED_BYTES / large.len()) as u64 + 2;
    for bytes in [&[][..], &large] {
        (0..keys).try_for_each(|key| store.put(key, bytes)).unwrap();
    }
    store.close().unwrap();
    eventually(|| running.stats().unpaced == 2 && running.stats().queued == keys - 2);
    assert_balanced(running.stats());
}
