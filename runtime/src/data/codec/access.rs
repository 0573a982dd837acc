//! Validates received bytes and views them in place. The only `unsafe` in reading typed events is here.

use std::any::TypeId;
use std::num::NonZeroUsize;

use fanfare_multicast::buffer::Bytes;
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

/// Bytes that were validated, and can be viewed later without validating them again.
///
/// It owns its share of them, and nothing can change bytes that are shared.
#[derive(Debug, Clone)]
pub struct Validated {
    bytes: Bytes,
    /// The type that the bytes were validated as.
    root: TypeId,
}

impl Validated {
    /// Validates `bytes` as an archive of `T`.
    #[inline]
    pub fn new<T: Root>(bytes: Bytes) -> Option<Self> {
        access::<T>(&bytes)?;
        Some(Self { bytes, root: TypeId::of::<T>() })
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Views the bytes as a `T`.
    ///
    /// # Panics
    ///
    /// If they were validated as another type.
    #[inline]
    #[allow(unsafe_code)]
    pub fn access<T: Root>(&self) -> &T {
        assert!(self.root == TypeId::of::<T>(), "the bytes were validated as another type");
        // SAFETY: `new` has validated these bytes as a `T`. They neither move nor change while `self` shares them.
        unsafe { rkyv::access_unchecked(&self.bytes) }
    }
}
