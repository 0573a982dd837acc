//! Validates received bytes and views them in place. The only `unsafe` of typed events is here.

use std::any::TypeId;
use std::num::NonZeroUsize;

use rkyv::Portable;
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::{Failure, Strategy};
use rkyv::validation::archive::ArchiveValidator;

use crate::data::schema::POINTER_DEPTH;

/// The rkyv validator of typed events. No type with a schema has shared pointers.
pub type Validator<'a> = Strategy<ArchiveValidator<'a>, Failure>;

/// The root of an archive.
pub trait Root: Portable + for<'a> CheckBytes<Validator<'a>> + Sized + 'static {}

impl<T: Portable + for<'a> CheckBytes<Validator<'a>> + 'static> Root for T {}

/// Views `bytes` as a `T`, if they are a valid and aligned archive of one.
#[inline]
pub fn access<T: Root>(bytes: &[u8]) -> Option<&T> {
    // rkyv refuses the level at which its count would reach zero.
    let mut validator = ArchiveValidator::with_max_depth(bytes, NonZeroUsize::new(POINTER_DEPTH + 1));
    rkyv::api::access_with_context::<T, _, Failure>(bytes, &mut validator).ok()
}

/// A record that some bytes were validated, so that they can be viewed later without doing it again.
///
/// It borrows nothing, because it is stored beside the buffer that it speaks of. Whoever keeps one must
/// keep that buffer alive and unchanged until its last use, which is why it is not public API.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Proof {
    root: TypeId,
    address: usize,
    len: usize,
}

impl Proof {
    /// Validates `bytes` as an archive of `T`.
    #[inline]
    pub fn check<T: Root>(bytes: &[u8]) -> Option<Self> {
        access::<T>(bytes).map(|_| Self::of::<T>(bytes))
    }

    /// Views `bytes` as a `T`. They are validated first if the proof is of another type or place.
    ///
    /// # Panics
    ///
    /// If they then turn out to be invalid.
    #[inline]
    #[allow(unsafe_code)]
    pub fn access<T: Root>(self, bytes: &[u8]) -> &T {
        if self != Self::of::<T>(bytes) {
            return access(bytes).expect("an event that was valid is still valid");
        }
        // SAFETY: Only `check` makes proofs, so these very bytes were validated as a `T`, and the holder
        // of a proof leaves them unchanged.
        unsafe { rkyv::access_unchecked(bytes) }
    }

    #[inline]
    fn of<T: Root>(bytes: &[u8]) -> Self {
        Self { root: TypeId::of::<T>(), address: bytes.as_ptr().addr(), len: bytes.len() }
    }
}
