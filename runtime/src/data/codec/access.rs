//! Validates received bytes and views them in place. The only `unsafe` in reading typed events is here.

use std::any::TypeId;
use std::num::NonZeroUsize;

use rkyv::Portable;
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::{Failure, Strategy};
use rkyv::validation::archive::ArchiveValidator;

use crate::data::schema::MAX_POINTER_DEPTH;

/// The rkyv validator of typed events. No type with a schema has shared pointers.
pub type Validator<'a> = Strategy<ArchiveValidator<'a>, Failure>;

/// A type that can be the root of an archive, which is the object at its end from which all others are
/// reached.
pub trait Root: Portable + for<'a> CheckBytes<Validator<'a>> + Sized + 'static {}

impl<T: Portable + for<'a> CheckBytes<Validator<'a>> + 'static> Root for T {}

/// Views `bytes` as a `T`, if they are a valid and aligned archive of one.
#[inline]
pub fn access<T: Root>(bytes: &[u8]) -> Option<&T> {
    // rkyv counts the depth down, and refuses the level at which it would reach zero. So it needs one more.
    let mut validator = ArchiveValidator::with_max_depth(bytes, NonZeroUsize::new(MAX_POINTER_DEPTH + 1));
    rkyv::api::access_with_context::<T, _, Failure>(bytes, &mut validator).ok()
}

/// Evidence that some bytes were validated, so that they can be viewed later without validating them again.
///
/// A proof borrows nothing, because it is stored beside the buffer that holds those bytes. Whoever keeps a
/// proof must keep that buffer alive and unchanged until the proof's last use, which is why the type is not
/// public API.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Proof {
    /// The type that the bytes were validated as.
    root: TypeId,
    address: usize,
    len: usize,
}

impl Proof {
    /// Validates `bytes` as an archive of `T`.
    #[inline]
    pub fn check<T: Root>(bytes: &[u8]) -> Option<Self> {
        access::<T>(bytes)?;
        Some(Self::of::<T>(bytes))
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
