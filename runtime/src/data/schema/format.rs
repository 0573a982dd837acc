//! rkyv's effective format, which any crate in a build can change through cargo features.

use std::fmt;

use rkyv::primitive::{ArchivedU32, ArchivedUsize};

/// How one build of rkyv writes numbers and pointers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Format {
    pub(super) big_endian: bool,
    pub(super) aligned: bool,
    /// The bytes in a relative pointer or a length: 2, 4 or 8.
    pub(super) word: usize,
}

const BIG_ENDIAN: u8 = 1 << 4;
const UNALIGNED: u8 = 1 << 5;

impl Format {
    /// The format of this build.
    pub(super) fn local() -> Self {
        let one = crate::data::codec::archive_bytes(&1u16);
        Self {
            big_endian: one[0] == 0,
            aligned: align_of::<ArchivedU32>() > 1,
            word: size_of::<ArchivedUsize>(),
        }
    }

    pub(super) fn to_byte(self) -> u8 {
        let big_endian = if self.big_endian { BIG_ENDIAN } else { 0 };
        let unaligned = if self.aligned { 0 } else { UNALIGNED };
        self.word as u8 | big_endian | unaligned
    }

    pub(super) fn from_byte(byte: u8) -> Option<Self> {
        let word = usize::from(byte & !(BIG_ENDIAN | UNALIGNED));
        let format = Self { big_endian: byte & BIG_ENDIAN != 0, aligned: byte & UNALIGNED == 0, word };
        matches!(word, 2 | 4 | 8).then_some(format)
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
        write!(f, "{order}-endian and {aligned} with {}-bit pointers", self.word * 8)
    }
}
