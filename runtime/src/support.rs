//! What generated code refers to. Nothing here is public API.

pub use fanfare_macros::erase;
pub use rkyv;

pub use crate::data::codec::{Encode, EncodeError, Encoder, Scratch, Serializer};
pub use crate::event::responder;
pub use crate::supplier::port::Port;
pub use crate::supplier::request::Caller;

pub use crate::data::codec::guard::{Guard, Pass, Refused, has_schema};
pub use crate::data::codec::show::{Opaque, Show};
pub use crate::data::codec::{Proof, access, parameter};
pub use crate::data::schema::{Method, Mismatch, ReadError, SchemaError, description};
pub use crate::event::{Dispatch, Interface, no_such_method};
pub use crate::supplier::wrapper::Wrapper;

pub use crate::__fanfare_control as control;
pub use crate::event::Declared;
pub use crate::supplier::port::Viewable;

// For the log and the command, which show text from the network by the same rule as the library.
pub use crate::base::text::{escape, needs_escape, printable};

// For the benchmark of the queue.
pub use crate::queue::sorter::{Dropped, Load, Rank, Sorter};
pub use fanfare_multicast::Time;

/// A filter that is bound to one method, for the filters' tests and benchmark.
#[derive(Debug)]
pub struct BoundFilter(crate::filter::Program);

impl BoundFilter {
    /// Compiles `filter`.
    pub fn new(filter: &crate::Filter, method: &Method) -> Self {
        Self(filter.compile(&crate::data::Layout::Typed(method.clone().into())))
    }

    /// Whether the event in `bytes` matches.
    #[inline]
    pub fn matches(&self, bytes: &[u8]) -> bool {
        self.0.eval(bytes, &crate::filter::FilterContext::default()) == crate::filter::Verdict::Match
    }
}
