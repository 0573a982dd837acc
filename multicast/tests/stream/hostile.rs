//! Damaged frames may spoil a stream, but neither end panics, spins or grows.

use std::time::Duration;

use fanfare_multicast::record;
use fanfare_multicast::sender::Config;

use crate::network::Faults;
use crate::world::{JoinOptions, PASSIVE, WAITED, World, config, ms};

#[test]
fn mutated_frames_never_panic_either_end_or_take_unbounded_memory() {
    let limits = |options| JoinOptions { span: 64, max_record: 64 * 1024, ..options };
    let mut delivered = 0;
    for seed in 0..200 {
        let config = Config { repair_bytes: 64 * 1024, stall: ms(5), ..config() };
        let mut world = World::joined(seed, config, &[limits(WAITED), limits(PASSIVE)]);
        world.lan.state().faults = Faults { loss: 0.1, mutation: 0.3, ..Faults::default() };
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..60 {
            world.try_send(rng.usize(..4000));
            world.run_for(Duration::from_micros(rng.u64(..300)));
            assert!(world.receivers.iter().all(|node| node.receiver.buffered() <= 64 * 2048 + 64 * 1024));
        }
        assert!(world.sender.retained_bytes() <= 68 * 1024);
        for node in &mut world.receivers {
            node.give_up();
            assert!(node.chunks.is_sorted_by(|a, b| a.end() <= b.sequence), "seed {seed}");
            assert!(node.chunks.iter().all(|chunk| record::span(&chunk.bytes, chunk.count) <= 64 * 1024));
            delivered += node.delivered();
        }
    }
    assert!(delivered > 1000, "only {delivered} records got as far as the assembler");
}
