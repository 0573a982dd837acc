//! rkyv's effective format, which any crate in a build can change through cargo features.

use std::fmt;

use rkyv::primitive::{ArchivedU32, ArchivedUsize};
use rkyv::rancor::{Panic, ResultExt};

/// How one build of rkyv writes numbers and pointers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Format {
    pub(super) big_endian: bool,
    /// Whether a number is aligned to its size. Otherwise nothing is aligned at all.
    pub(super) aligned: bool,
    /// The bytes in a relative pointer or a length: 2, 4 or 8.
    pub(super) pointer_size: usize,
}

// A format is encoded in one byte, whose low four bits are the size of a pointer. These flags lie above them.
const BIG_ENDIAN: u8 = 1 << 4;
const UNALIGNED: u8 = 1 << 5;

impl Format {
    /// The format of this build.
    pub(super) fn local() -> Self {
        // rkyv does not say which byte order it was built with, so archive a number and look.
        let mut one = Vec::<u8>::new();
        rkyv::api::serialize_using::<_, Panic>(&1u16, &mut one).always_ok();
        Self {
            big_endian: one[0] == 0,
            aligned: align_of::<ArchivedU32>() > 1,
            pointer_size: size_of::<ArchivedUsize>(),
        }
    }

    pub(super) fn to_byte(self) -> u8 {
        let big_endian = if self.big_endian { BIG_ENDIAN } else { 0 };
        let unaligned = if self.aligned { 0 } else { UNALIGNED };
        self.pointer_size as u8 | big_endian | unaligned
    }

    pub(super) fn from_byte(byte: u8) -> Option<Self> {
        let pointer_size = usize::from(byte & !(BIG_ENDIAN | UNALIGNED));
        if !matches!(pointer_size, 2 | 4 | 8) {
            return None;
        }
        Some(Self { big_endian: byte & BIG_ENDIAN != 0, aligned: byte & UNALIGNED == 0, pointer_size })
    }

    /// The alignment of a number of `size` bytes.
    pub(super) fn align(self, size: usize) -> usize {
        if self.aligned { size } else { 1 }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = if self.big_endian { "big" } else { "little" };
        let aligned = if self.aligned { "aligned" } else { "unaligned" };
        write!(f, "{order}-endian and {aligned} with {}-bit pointers", self.pointer_size * 8)
    }
}
