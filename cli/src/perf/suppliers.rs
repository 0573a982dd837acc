//! The ways in which `perf source` spreads its events over subjects and suppliers.

use fanfare::{Node, SendError, limits};
use fastrand::Rng;

use super::number::{self, SINGLE_SUBJECT, SPREAD_SUBJECTS, SpreadNumber};
use super::{PerfSupplier, send};
use crate::exit::Failure;

/// Seeds the choice of subjects, so that every run sends on the same subjects in the same order.
const SEED: u64 = 1;

/// The open suppliers of a source.
pub trait Suppliers {
    /// Sends one event, before which the source has sent `count` events.
    fn send(&mut self, count: u64, due: u64, padding: &[u8]) -> Result<(), SendError>;

    fn each(&mut self) -> impl Iterator<Item = &mut PerfSupplier>;

    fn into_each(self) -> Vec<PerfSupplier>;
}

/// One supplier on one subject.
pub struct Single(PerfSupplier);

impl Single {
    pub fn open(node: &Node) -> Result<Self, Failure> {
        Ok(Self(node.supplier(SINGLE_SUBJECT).open()?))
    }
}

impl Suppliers for Single {
    #[inline]
    fn send(&mut self, count: u64, due: u64, padding: &[u8]) -> Result<(), SendError> {
        send(&mut self.0, count, due, padding)
    }

    fn each(&mut self) -> impl Iterator<Item = &mut PerfSupplier> {
        [&mut self.0].into_iter()
    }

    fn into_each(self) -> Vec<PerfSupplier> {
        vec![self.0]
    }
}

/// All subjects in one piece of memory. With a `String` for each, the source would measure its own cache
/// misses as much as the sends.
struct SubjectTable {
    text: String,
    /// Where each subject starts in `text`, and where the last one ends.
    bounds: Vec<u32>,
}

impl SubjectTable {
    fn new(count: usize) -> Self {
        let mut table = Self { text: String::new(), bounds: vec![0] };
        for index in 0..count {
            table.text.push_str(&number::subject(index));
            table.bounds.push(table.text.len() as u32);
        }
        table
    }

    fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    fn get(&self, index: usize) -> &str {
        &self.text[self.bounds[index] as usize..self.bounds[index + 1] as usize]
    }
}

/// One supplier on a pattern, which picks a subject at random for each event.
pub struct OnPattern {
    supplier: PerfSupplier,
    subjects: SubjectTable,
    random: Rng,
}

impl OnPattern {
    pub fn open(node: &Node, subjects: usize) -> Result<Self, Failure> {
        Ok(Self {
            supplier: node.supplier(SPREAD_SUBJECTS).open()?,
            subjects: SubjectTable::new(subjects),
            random: Rng::with_seed(SEED),
        })
    }
}

impl Suppliers for OnPattern {
    #[inline]
    fn send(&mut self, count: u64, due: u64, padding: &[u8]) -> Result<(), SendError> {
        let index = self.random.usize(..self.subjects.len());
        let number = SpreadNumber { is_separate: false, subject_index: index, count };
        send(&mut self.supplier.to(self.subjects.get(index)), number.encode(), due, padding)
    }

    fn each(&mut self) -> impl Iterator<Item = &mut PerfSupplier> {
        [&mut self.supplier].into_iter()
    }

    fn into_each(self) -> Vec<PerfSupplier> {
        vec![self.supplier]
    }
}

/// A supplier for each subject, of which one is picked at random for each event.
pub struct Separate {
    suppliers: Vec<PerfSupplier>,
    /// How many events each of `suppliers` has sent.
    counts: Vec<u64>,
    random: Rng,
}

impl Separate {
    pub fn open(node: &Node, subjects: usize) -> Result<Self, Failure> {
        if subjects > limits::STREAMS {
            return Err(Failure::invalid(format_args!(
                "--separate would open {subjects} suppliers, and a sink takes at most {}",
                limits::STREAMS
            )));
        }
        let open = |index| node.supplier(number::subject(index)).open();
        let suppliers = (0..subjects).map(open).collect::<Result<_, _>>()?;
        Ok(Self { suppliers, counts: vec![0; subjects], random: Rng::with_seed(SEED) })
    }
}

impl Suppliers for Separate {
    #[inline]
    fn send(&mut self, _count: u64, due: u64, padding: &[u8]) -> Result<(), SendError> {
        let index = self.random.usize(..self.suppliers.len());
        let number = SpreadNumber { is_separate: true, subject_index: index, count: self.counts[index] };
        self.counts[index] += 1;
        send(&mut self.suppliers[index], number.encode(), due, padding)
    }

    fn each(&mut self) -> impl Iterator<Item = &mut PerfSupplier> {
        self.suppliers.iter_mut()
    }

    fn into_each(self) -> Vec<PerfSupplier> {
        self.suppliers
    }
}
