//! Damaged frames may spoil a stream, but neither end panics, spins or grows.

use std::time::Duration;

use fanfare_multicast::record;
use fanfare_multicast::sender::Config;

use crate::network::Faults;
use crate::world::{PASSIVE, Terms, WAITED, World, config, ms};

#[test]
fn mutated_frames_never_panic_either_end_or_take_unbounded_memory() {
    let limits = |terms| Terms { span: 64, max_record: 64 * 1024, ..terms };
    let mut delivered = 0;
    for seed in 0..200 {
        let config = Config { repair_bytes: 64 * 1024, stall: ms(5), ..config() };
        let mut world = World::joined(seed, config, &[limits(WAITED), limits(PASSIVE)]);
        world.lan.state().faults = Faults { loss: 0.1, mutation: 0.3, ..Faults::default() };
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..60 {
            world.try_send(rng.usize(..4000));
            world.run_for(Duration::from_micros(rng.u64(..300)));
            assert!(world.members.iter().all(|member| member.receiver.buffered() <= 64 * 2048 + 64 * 1024));
        }
        assert!(world.sender.retained_bytes() <= 68 * 1024);
        for member in &mut world.members {
            member.give_up();
            assert!(member.chunks.is_sorted_by(|a, b| a.end() <= b.sequence), "seed {seed}");
            assert!(member.chunks.iter().all(|chunk| record::span(&chunk.bytes, chunk.count) <= 64 * 1024));
            delivered += member.delivered();
        }
    }
    assert!(delivered > 1000, "only {delivered} records got as far as the assembler");
}
