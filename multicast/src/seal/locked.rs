//! Encrypts a string of bytes with the keys of one scope, for content that travels inside a datagram of another.
//!
//! A reply to a request is such content: it goes on a link, which has the domain's key. Locked bytes are the key's id,
//! the run and a counter, each of 8 bytes, and then the ciphertext and its tag.

use ring::aead::Aad;

use super::TAG;
use super::key::nonce;
use super::key_store::KeyStore;
use crate::network::KeyScope;
use crate::wire::{KeyId, Put, Reader};

/// The size of the key's id, the run and the counter.
const HEADER: usize = 24;

impl KeyStore {
    /// Encrypts `plain` with the first key of `scope`. The result opens only with the same `purpose`, so that it
    /// cannot be passed off as something else.
    pub fn lock(&self, scope: KeyScope, purpose: &[u8], plain: &[u8]) -> Vec<u8> {
        let counter = self.take_counter();
        let table = self.table();
        let secret = table.sealing_secret(scope);
        let mut locked = Vec::with_capacity(HEADER + plain.len() + TAG);
        locked.u64(secret.id().0).u64(self.run()).u64(counter).put(plain);
        let tag = secret
            .one_time_cipher(self.domain(), self.run(), counter)
            .seal_in_place_separate_tag(nonce(counter), Aad::from(purpose), &mut locked[HEADER..])
            .expect("the bytes are within the cipher's limit");
        locked.put(tag.as_ref());
        locked
    }

    /// Decrypts what [`lock`](Self::lock) made. Returns `None` unless that was done with a key of `scope`, for this
    /// `purpose`.
    pub fn unlock(&self, scope: KeyScope, purpose: &[u8], locked: &[u8]) -> Option<Vec<u8>> {
        let mut input = Reader::new(locked);
        let (key, run, counter) = (KeyId(input.u64().ok()?), input.u64().ok()?, input.u64().ok()?);
        let table = self.table();
        let found = table.find(key).filter(|found| found.scopes.contains(scope))?;
        let mut bytes = input.rest().to_vec();
        let cipher = found.secret.one_time_cipher(self.domain(), run, counter);
        let len = cipher.open_in_place(nonce(counter), Aad::from(purpose), &mut bytes).ok()?.len();
        bytes.truncate(len);
        Some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::Domain;

    #[test]
    fn locked_bytes_open_only_with_their_key_and_purpose_and_only_whole() {
        let store = |subject_key: u8| {
            KeyStore::new(Domain::named("test"), &[vec![[1; 32].into()], vec![[subject_key; 32].into()]])
        };
        let scope = KeyScope(1);
        let locked = store(2).lock(scope, b"reply", b"secret");
        assert_eq!(store(2).unlock(scope, b"reply", &locked).as_deref(), Some(&b"secret"[..]));
        assert_eq!(store(2).unlock(scope, b"other", &locked), None);
        assert_eq!(store(2).unlock(KeyScope::DOMAIN, b"reply", &locked), None);
        assert_eq!(store(3).unlock(scope, b"reply", &locked), None);
        for len in 0..locked.len() {
            assert_eq!(store(2).unlock(scope, b"reply", &locked[..len]), None);
        }
    }
}
