//! Encrypts and authenticates whole frames. `docs/wire-format.md` gives the layout.
//!
//! - `key` is a shared secret, and `key_store` holds a node's keys and seals with them.
//! - `decryptor` opens what arrives, and trusts a sender once it has answered a challenge.
//! - `window` refuses a counter that was seen before.

mod decryptor;
mod key;
mod key_store;
#[cfg(test)]
mod tests;
mod window;

pub use decryptor::{Decryptor, Refusal};
pub use key::{Key, KeyId, ParseKeyError};
pub use key_store::{KeyScope, KeyScopes, KeyStore, Sealing};

/// What precedes the frame: the common header, the run, the counter and the key's id.
pub const HEADER: usize = 40;
const TAG: usize = 16;
/// How much larger a frame is once it is sealed.
pub const OVERHEAD: usize = HEADER + TAG;

/// The first half of the SHA-256 of `bytes`.
pub fn digest(bytes: &[u8]) -> [u8; 16] {
    let whole = ring::digest::digest(&ring::digest::SHA256, bytes);
    std::array::from_fn(|at| whole.as_ref()[at])
}
