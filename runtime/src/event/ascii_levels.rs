//! A quick check for the usual subject, which is ASCII. One pass over the bytes replaces UTF-8 validation,
//! the search for forbidden characters, and the splitting into levels.

#![allow(unsafe_code)]

const DOT: u8 = 1;
/// The byte is forbidden in a subject, or is not ASCII.
const UNUSUAL: u8 = 2;

/// The class of each byte. That of an ordinary character is 0.
static CLASSES: [u8; 256] = {
    let mut classes = [UNUSUAL; 256];
    let mut byte = b'!';
    while byte <= b'~' {
        classes[byte as usize] = match byte {
            b'.' => DOT,
            b'*' | b'#' => UNUSUAL,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

/// One or more valid levels of a subject, joined by dots.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct AsciiLevels<'a> {
    pub text: &'a str,
    pub count: usize,
}

impl<'a> AsciiLevels<'a> {
    /// Returns `None` if `bytes` are not valid levels, and also if they are not ASCII.
    ///
    /// The loop has no branch on the bytes, because the processor could not predict one for random subjects.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut faults = 0;
        let mut dots = 0;
        // The start counts as a dot, so that an empty first level shows as two dots in a row.
        let mut previous = DOT;
        for &byte in bytes {
            let class = CLASSES[usize::from(byte)];
            faults |= class & (previous | UNUSUAL);
            dots += usize::from(class);
            previous = class;
        }
        if faults != 0 || previous == DOT {
            return None;
        }
        // SAFETY: no byte has the class `UNUSUAL`, so all are ASCII, which is valid UTF-8.
        let text = unsafe { std::str::from_utf8_unchecked(bytes) };
        Some(Self { text, count: dots + 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::subject::{Pattern, has_wildcard};

    #[test]
    fn exactly_the_valid_ascii_subjects_are_accepted() {
        for byte in 0..=u8::MAX {
            for bytes in [&[byte][..], &[byte, b'a'], &[b'a', byte], &[b'a', b'.', byte, b'b']] {
                let valid = std::str::from_utf8(bytes)
                    .ok()
                    .filter(|text| Pattern::parse_exact(text).is_ok() && !has_wildcard(text));
                let expected = valid.map(|text| AsciiLevels { text, count: text.split('.').count() });
                assert_eq!(AsciiLevels::parse(bytes), expected, "{bytes:?}");
            }
        }
        assert_eq!(AsciiLevels::parse(b""), None);
    }
}
