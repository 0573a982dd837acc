//! A shared secret, and what is derived from it.

use std::fmt;
use std::str::FromStr;

use ring::aead::{AES_256_GCM, LessSafeKey, UnboundKey};
use ring::hkdf::{HKDF_SHA256, KeyType, Prk, Salt};
use ring::rand::SystemRandom;

use crate::Domain;

/// A secret of 256 bits that nodes share. It is written as 64 hexadecimal digits.
///
/// `Debug` shows only an id, which is public. It does not give the key away.
#[derive(Clone)]
pub struct Key([u8; 32]);

/// Names a key in the clear. It is not zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyId(pub u64);

/// Text that is not a key. The text is left out, because it may be most of one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a key is 64 hexadecimal digits, as `fanfare keygen` prints")]
#[non_exhaustive]
pub struct ParseKeyError;

/// Bytes from the operating system's generator.
pub(super) fn random<const N: usize>() -> [u8; N]
where
    [u8; N]: ring::rand::RandomlyConstructable,
{
    ring::rand::generate(&SystemRandom::new()).expect("the system has a random generator").expose()
}

impl Key {
    /// A new key, from the operating system's random generator.
    pub fn generate() -> Self {
        Self(random())
    }

    /// The key as text, which `parse` reads back.
    pub fn expose(&self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl From<[u8; 32]> for Key {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

impl FromStr for Key {
    type Err = ParseKeyError;

    fn from_str(text: &str) -> Result<Self, ParseKeyError> {
        let digits: Option<Vec<_>> = text.trim().chars().map(|digit| digit.to_digit(16)).collect();
        let digits: [u32; 64] = digits.and_then(|digits| digits.try_into().ok()).ok_or(ParseKeyError)?;
        Ok(Self(std::array::from_fn(|at| (digits[2 * at] << 4 | digits[2 * at + 1]) as u8)))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({})", Secret::new(self).id)
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// A key that is ready for derivation.
#[derive(Debug, Clone)]
pub(super) struct Secret {
    pub id: KeyId,
    extracted: Prk,
}

struct IdBytes;

impl KeyType for IdBytes {
    fn len(&self) -> usize {
        8
    }
}

impl Secret {
    pub fn new(key: &Key) -> Self {
        let (extracted, mut id) = (Salt::new(HKDF_SHA256, b"fanfare 1").extract(&key.0), [0; 8]);
        extracted.expand(&[b"id"], IdBytes).and_then(|okm| okm.fill(&mut id)).expect("the length is valid");
        Self { id: KeyId(u64::from_le_bytes(id) | 1), extracted }
    }

    /// The cipher of one run of one sender.
    pub fn cipher(&self, domain: Domain, run: u64) -> LessSafeKey {
        let info: [&[u8]; 3] = [b"run", &domain.0.to_le_bytes(), &run.to_le_bytes()];
        LessSafeKey::new(UnboundKey::from(
            self.extracted.expand(&info, &AES_256_GCM).expect("the length is valid"),
        ))
    }
}
