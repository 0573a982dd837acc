//! How the records of a supplier on a pattern name their subjects.
//!
//! Each such record begins its extensions with one *subject extension* for each of the event's subjects. The
//! extension holds only the subject's *suffix*: what follows the levels that the pattern spells out before
//! its first wildcard. So on `market.nyse.*`, the subject `market.nyse.ACME` costs one word.
//!
//! No table of subjects exists on either side. A subject that is not in use costs nothing, its first use
//! needs no round trip, and a consumer can start at any record.

use fanfare_multicast::record::ALIGN;

use super::extensions::tag;

/// The bytes of an extension that precede the suffix: the type, and the number of further words.
const SUFFIX_OFFSET: usize = 2;

/// What all subjects of `pattern` begin with: its levels before the first wildcard, each with its dot.
///
/// `a.#` also matches `a`, which lacks that last dot. Such a subject has the empty suffix.
pub(crate) fn prefix_of(pattern: &str) -> &str {
    &pattern[..pattern.find(['*', '#']).unwrap_or(0)]
}

/// How many words the extension for a suffix of `len` bytes takes.
#[inline]
pub(crate) fn extension_words(len: usize) -> usize {
    (SUFFIX_OFFSET + len).div_ceil(ALIGN)
}

/// Writes the extension for `suffix`, which must fill exactly `out`. Zeros pad it, since no subject has one.
#[inline(always)]
pub(crate) fn write_extension(suffix: &[u8], out: &mut [u8]) {
    let words = extension_words(suffix.len());
    debug_assert_eq!(out.len(), words * ALIGN);
    out[(words - 1) * ALIGN..].copy_from_slice(&[0; ALIGN]);
    out[0] = tag::SUBJECT;
    out[1] = (words - 1) as u8;
    out[SUFFIX_OFFSET..][..suffix.len()].copy_from_slice(suffix);
}

/// Splits off the subject extension with which `extensions` begin, if they do. Returns its suffix, and the
/// extensions that follow. The suffix comes from a peer, and may be any bytes.
#[inline]
pub(crate) fn split_extension(extensions: &[u8]) -> Option<(&[u8], &[u8])> {
    let [tag::SUBJECT, further_words, ..] = *extensions else { return None };
    let (extension, rest) = extensions.split_at_checked((1 + usize::from(further_words)) * ALIGN)?;
    let last_word = u64::from_le_bytes(*extension.last_chunk()?);
    let padding = (last_word.leading_zeros() / u8::BITS) as usize;
    let end = (extension.len() - padding).max(SUFFIX_OFFSET);
    Some((&extension[SUFFIX_OFFSET..end], rest))
}

/// The extensions that follow a record's subject extensions.
#[inline]
pub(crate) fn skip_extensions(mut extensions: &[u8]) -> &[u8] {
    while let Some((_, rest)) = split_extension(extensions) {
        extensions = rest;
    }
    extensions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suffix_of_any_length_is_read_as_it_was_written() {
        for len in 0..40 {
            let suffix = vec![b'x'; len];
            let mut bytes = vec![0xff; extension_words(len) * ALIGN];
            write_extension(&suffix, &mut bytes);
            bytes.extend([tag::PRIORITY, 0, 1, 0, 0, 0, 0, 0]);
            assert_eq!(split_extension(&bytes), Some((&suffix[..], &bytes[bytes.len() - ALIGN..])));
        }
    }
}
