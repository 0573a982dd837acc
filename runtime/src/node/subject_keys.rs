//! The keys that subjects have of their own, for code that carries events beyond their subjects.
//!
//! An event must never leave under weaker protection than its subject's. Relays, bridges, logs and dead letters each find
//! out here which keys their patterns touch.

use fanfare_multicast::seal::{KeyScope, KeyStore};

use super::Node;
use crate::base::error::Error;
use crate::base::subject::Pattern;

/// The keys that a node has for one pattern.
#[derive(Debug, Clone)]
pub struct SubjectKey {
    node: Node,
    pattern: Pattern,
    scope: KeyScope,
}

impl SubjectKey {
    /// The keys that protect some subject of `pattern` on `node`, the most specific first.
    pub fn within(node: &Node, pattern: &str) -> Vec<Self> {
        let keyed = node.shared().settings.keyring.keyed_within(pattern);
        keyed
            .into_iter()
            .map(|(keyed, scope)| Self { node: node.clone(), pattern: keyed.clone(), scope })
            .collect()
    }

    /// The one key that protects all subjects of `pattern` on `node`, but for those that have a more specific one.
    pub fn covering(node: &Node, pattern: &str) -> Option<Self> {
        Self::within(node, pattern).pop().filter(|key| key.pattern.covers(pattern))
    }

    /// The pattern that was given the keys.
    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    /// Encrypts `plain`, so that it opens only with this key and the same `purpose`.
    pub fn lock(&self, purpose: &[u8], plain: &[u8]) -> Vec<u8> {
        self.store().lock(self.scope, purpose, plain)
    }

    /// Decrypts what some node has [locked](Self::lock), if it did so with this key and for this `purpose`.
    pub fn unlock(&self, purpose: &[u8], locked: &[u8]) -> Option<Vec<u8>> {
        self.store().unlock(self.scope, purpose, locked)
    }

    /// Whether `other`, of the same node, encrypts with the same key.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.store().first(self.scope) == self.store().first(other.scope)
    }

    fn store(&self) -> &KeyStore {
        self.node.shared().egress().key_store().expect("a node with keys for subjects has a key store")
    }
}

/// Whether `node` has a key for its domain, and so encrypts all that it sends.
pub fn is_keyed(node: &Node) -> bool {
    node.shared().settings.keyring.is_keyed()
}

/// The subjects that the user lets leave without their own keys.
#[derive(Debug, Clone, Default)]
pub struct Exposed(Vec<Pattern>);

impl Exposed {
    /// Parses the patterns of a setting named `expose`.
    pub fn parse(patterns: &[String]) -> Result<Self, Error> {
        patterns.iter().map(|pattern| Pattern::parse(pattern)).collect::<Result<_, _>>().map(Self)
    }

    /// Whether the subjects that match both `keyed` and `taken` may all leave without their key.
    pub fn allows(&self, keyed: &str, taken: &str) -> bool {
        self.0.iter().any(|exposed| exposed.covers(keyed) || exposed.covers(taken))
    }

    /// Refuses to carry the subjects of `taken` from `node` to a `destination` that has none of its keys, if any of them
    /// has a key of its own and is not exposed. `is_protected` says of a key whether the destination has its equal after all.
    pub fn check(
        &self,
        node: &Node,
        taken: &str,
        destination: &str,
        is_protected: impl Fn(&SubjectKey) -> bool,
    ) -> Result<(), Error> {
        for key in SubjectKey::within(node, taken) {
            let keyed = key.pattern.as_str();
            if !is_protected(&key) && !self.allows(keyed, taken) {
                return Err(Error::invalid(format!(
                    "{keyed} has a key of its own, and its events would be readable without it {destination}; \
                     leave those subjects out, protect them there too, or allow it with expose {keyed:?}"
                )));
            }
        }
        Ok(())
    }
}
