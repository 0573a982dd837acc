//! The test of the path to one node: which probes to send next, and what their echoes show.

use super::results::{Path, ProbeKind};

/// A test fails after this many rounds, so that ordinary loss is not taken for a blocked path.
const MAX_TRIES: u32 = 16;

/// A test that has not passed says something only after this many rounds.
const MIN_FAIR_TRIES: u32 = MAX_TRIES / 2;

/// A node that has answered, and is then silent for more rounds than this, is taken to have died.
const MAX_SILENT_ROUNDS: u32 = MAX_TRIES / 3;

/// Frames of this size pass on any path.
const SAFE_FRAME_BYTES: u16 = 448;

/// What one probe asks.
#[derive(Debug, Clone, Copy)]
pub(super) struct ProbeSpec {
    pub kind: ProbeKind,
    /// The size of the padded frame, or 0 for a kind that pads none.
    pub size: u16,
}

impl ProbeSpec {
    pub fn unpadded(kind: ProbeKind) -> Self {
        Self { kind, size: 0 }
    }

    /// The spec as the lower half of a probe's token, which the echo repeats.
    pub fn to_bits(self) -> u32 {
        (self.kind as u32) << 16 | u32::from(self.size)
    }

    pub fn from_bits(bits: u32) -> Option<Self> {
        let kind = *ProbeKind::ALL.get((bits >> 16) as usize)?;
        Some(Self { kind, size: bits as u16 })
    }
}

/// A path's findings so far, and the progress of its test.
#[derive(Debug, Default)]
pub(super) struct PathTest {
    pub path: Path,
    /// The rounds in which the node was probed. The count starts again when unicast first passes.
    tries: u32,
    /// The rounds since the node's last echo.
    silent_rounds: u32,
    /// Whether the last round found nothing left to test.
    all_passed: bool,
}

impl PathTest {
    pub fn has_tries_left(&self) -> bool {
        self.tries < MAX_TRIES
    }

    pub fn all_passed(&self) -> bool {
        self.all_passed
    }

    /// Whether unicast has been tried more than once, in vain.
    pub fn unicast_is_failing(&self) -> bool {
        self.tries > 1 && !self.path.passed.contains(&ProbeKind::Unicast)
    }

    /// Whether the findings can be trusted. They cannot for a node that was found too late for a fair test,
    /// or that has died during the test.
    pub fn is_conclusive(&self) -> bool {
        let has_died = !self.path.passed.is_empty() && self.silent_rounds > MAX_SILENT_ROUNDS;
        self.all_passed || (self.tries >= MIN_FAIR_TRIES && !has_died)
    }

    /// Begins a round, and returns the probes to send to the node's own address.
    ///
    /// The path must pass the `required` kinds, and frames of `own_max_frame` bytes on the way out.
    pub fn next_round(&mut self, required: &[ProbeKind], own_max_frame: u16) -> Vec<ProbeSpec> {
        let path = &self.path;
        let missing = required.iter().filter(|kind| !path.passed.contains(kind));
        let mut probes: Vec<_> = missing.copied().map(ProbeSpec::unpadded).collect();
        if path.passed.contains(&ProbeKind::Unicast) {
            for size in next_sizes(path.largest_out, own_max_frame) {
                probes.push(ProbeSpec { kind: ProbeKind::LargeOut, size });
            }
            for size in next_sizes(path.largest_in, path.max_frame) {
                probes.push(ProbeSpec { kind: ProbeKind::LargeIn, size });
            }
        }
        self.tries += 1;
        self.all_passed = probes.is_empty();
        if !self.all_passed {
            // What has passed is tried again, to tell a fault of the path from a node that has gone.
            probes.extend(path.passed.range(..ProbeKind::Multicast).copied().map(ProbeSpec::unpadded));
            self.silent_rounds += 1;
        }
        // The prober sends one such probe to the discovery group in every round, for all nodes.
        probes.retain(|probe| probe.kind != ProbeKind::MulticastOut);
        probes
    }

    /// Notes the echo of `probe`, from a node that sends frames of up to `max_frame` bytes.
    pub fn note_echo(&mut self, probe: ProbeSpec, max_frame: u16) {
        let path = &mut self.path;
        match probe.kind {
            ProbeKind::LargeOut => path.largest_out = path.largest_out.max(probe.size),
            ProbeKind::LargeIn => path.largest_in = path.largest_in.max(probe.size),
            // The search for the largest size starts now, and needs tries of its own.
            ProbeKind::Unicast if !path.passed.contains(&ProbeKind::Unicast) => self.tries = 0,
            _ => {}
        }
        path.passed.insert(probe.kind);
        path.max_frame = max_frame;
        self.silent_rounds = 0;
    }
}

/// The sizes to try next: the `target`, and steps that double from the size that has `passed`. Each round
/// thus finds one more binary digit of the limit, and a lost probe only costs a round.
fn next_sizes(passed: u16, target: u16) -> Vec<u16> {
    let base = passed.max(SAFE_FRAME_BYTES);
    let steps = (3..14).map(|power| base.saturating_add(1 << power));
    let mut sizes: Vec<_> = steps.filter(|size| *size < target).collect();
    if passed < target {
        sizes.push(target);
    }
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_limit_is_found_to_within_eight_bytes_with_tries_to_spare() {
        for limit in (456..=8968).step_by(8) {
            let search = |passed| {
                next_sizes(passed, 8968).into_iter().filter(|size| *size <= limit).fold(passed, Ord::max)
            };
            assert_eq!((0..MAX_TRIES - 5).fold(0, |passed, _| search(passed)), limit);
        }
    }
}
