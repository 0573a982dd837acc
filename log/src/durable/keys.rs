//! Keeps records as secret on their way to a durable consumer as their events were on their way to the log.
//!
//! An exchange travels under the keys of the log's own subject. So if a subscription's pattern touches subjects that have
//! keys of their own, the consumer must prove that it has each of those keys, and whatever may tell of an event's content
//! is locked with all of them, one over the other.

use fanfare::__support::{SubjectKey, given_filter};
use fanfare::Filter;

/// What is locked in an exchange cannot be passed off as a proof or as a reply, nor the other way round.
const CONTENT: &[u8] = b"durable content";

/// What a proof holds for. A filter tells of the content of what it passes, so a proof serves for no other.
pub(super) fn terms(name: &str, pattern: &str, filter: &Filter) -> Vec<u8> {
    [b"durable terms", name.as_bytes(), pattern.as_bytes(), &given_filter(filter).to_bytes()].join(&b' ')
}

/// For each of `keys`, bytes that only a holder of that key can make for these [`terms`].
pub(super) fn prove(keys: &[SubjectKey], terms: &[u8]) -> Vec<Vec<u8>> {
    keys.iter().map(|key| key.lock(terms, &[])).collect()
}

/// The first of `keys` for which there is none among `proofs`.
pub(super) fn find_unproven<'a>(
    keys: &'a [SubjectKey],
    terms: &[u8],
    proofs: &[Vec<u8>],
) -> Option<&'a SubjectKey> {
    keys.iter().find(|key| proofs.iter().all(|proof| key.unlock(terms, proof).is_none()))
}

/// Encrypts `bytes` with each of `keys` in turn.
pub(super) fn lock(keys: &[SubjectKey], bytes: Vec<u8>) -> Vec<u8> {
    keys.iter().fold(bytes, |bytes, key| key.lock(CONTENT, &bytes))
}

/// Undoes a [`lock`] with `count` keys, all of which must be among `keys`. Returns the bytes, and the keys that were used.
pub(super) fn unlock(
    keys: &[SubjectKey],
    count: u32,
    mut bytes: Vec<u8>,
) -> Option<(Vec<u8>, Vec<SubjectKey>)> {
    let mut used = Vec::new();
    for _ in 0..count {
        let (key, inner) = keys.iter().find_map(|key| Some((key, key.unlock(CONTENT, &bytes)?)))?;
        used.push(key.clone());
        bytes = inner;
    }
    Some((bytes, used))
}

/// Like [`unlock`], for a text. One that cannot be read is replaced by a remark.
pub(super) fn unlock_text(keys: &[SubjectKey], count: u32, bytes: Vec<u8>) -> String {
    let text = unlock(keys, count, bytes).and_then(|(bytes, _)| String::from_utf8(bytes).ok());
    text.unwrap_or_else(|| "its reason could not be decrypted".to_owned())
}
