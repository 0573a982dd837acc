//! The schema of one method.

use super::cursor::{Archive, Cursor};
use super::decode::{Decoded, decode, distinct};
use super::description::{Signature, Style};
use super::difference::Rule;
use super::shape::{Kind, Record, Shape};
use super::{Mismatch, ReadError, SchemaError, check, difference, encode, fingerprint, read};
use crate::Fields;

/// Everything needed to recognise and read the events of one method, without its Rust types.
///
/// Two are equal if they were declared alike in every respect, priority and type names included.
#[derive(Debug, Clone)]
pub struct Method {
    decoded: Decoded,
    fingerprint: u64,
    /// Kept whole, so that a relayed schema keeps the extensions that this version skips.
    encoded: Box<[u8]>,
}

impl PartialEq for Method {
    fn eq(&self, other: &Self) -> bool {
        self.encoded == other.encoded
    }
}

impl Eq for Method {}

impl Method {
    /// Builds the schemas of an interface's methods, in order.
    pub fn declare(family: &str, signatures: &[Signature]) -> Result<Vec<Self>, SchemaError> {
        distinct(signatures.iter().map(|signature| signature.name))?;
        let declare = |signature: &Signature| {
            let name = || format!("{family}.{}", signature.name);
            let method = encode::encode(family, signature)
                .and_then(|encoded| Self::decode(&encoded))
                .map_err(|cause| SchemaError::InMethod { method: name(), cause: cause.into() })?;
            let (root, real) = (method.root(), signature.layout);
            let agrees = (root.size, root.align) == (real.size(), real.align());
            agrees.then_some(method).ok_or_else(|| SchemaError::UnknownLayout(name()))
        };
        signatures.iter().map(declare).collect()
    }

    /// Parses what [`encode`](Self::encode) wrote. The bytes need not be trusted.
    pub fn decode(bytes: &[u8]) -> Result<Self, SchemaError> {
        let decoded = decode(bytes)?;
        Ok(Self { fingerprint: fingerprint::fingerprint(&decoded), decoded, encoded: bytes.into() })
    }

    /// The schema as it is announced, in at most [`SCHEMA_BYTES`](crate::limits::SCHEMA_BYTES).
    pub fn encode(&self) -> Vec<u8> {
        self.encoded.to_vec()
    }

    /// The name of the interface.
    pub fn family(&self) -> &str {
        &self.decoded.family
    }

    /// The name of the method.
    pub fn name(&self) -> &str {
        &self.decoded.name
    }

    /// The priority that the method declares for its events.
    pub fn priority(&self) -> i16 {
        self.decoded.priority
    }

    /// A hash of all that [`difference`](Self::difference) compares.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// The alignment that an event needs to be read as Rust types: at most 16.
    pub fn alignment(&self) -> usize {
        self.root().deep_align
    }

    /// The paths of the parameters and struct fields that are marked `#[key]`, in order, as `order.id`.
    ///
    /// A mark counts only where every event has that field once: not inside an enum, an option or a
    /// collection.
    pub fn keys(&self) -> Vec<String> {
        let name = |path: &Vec<(usize, &str)>| {
            let steps =
                path.iter().map(|&(at, name)| if name.is_empty() { at.to_string() } else { name.to_owned() });
            steps.collect::<Vec<_>>().join(".")
        };
        key_paths(self.root()).iter().map(name).collect()
    }

    /// The same paths, with each step as a position.
    pub(crate) fn key_positions(&self) -> Vec<Vec<usize>> {
        key_paths(self.root()).iter().map(|path| path.iter().map(|(at, _)| *at).collect()).collect()
    }

    /// Why events of `theirs` cannot be read in place as this method, or `None` if they can.
    pub fn difference(&self, theirs: &Self) -> Option<Mismatch> {
        difference::difference(&self.decoded, &theirs.decoded, Rule::Exact)
    }

    /// Why they cannot even be [adapted](Self::adapt) to it.
    pub fn conflict(&self, theirs: &Self) -> Option<Mismatch> {
        difference::difference(&self.decoded, &theirs.decoded, Rule::Adaptable)
    }

    /// Checks an event of `theirs`, which has no conflict with this method, and rewrites it into `out`.
    pub fn adapt(&self, theirs: &Self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), ReadError> {
        theirs.check(bytes)?;
        super::adapt::adapt(theirs.cursor(bytes)?, self.root(), out)
    }

    /// What it returns, if it is a request.
    pub(crate) fn reply(&self) -> Option<&Shape> {
        self.decoded.reply.as_ref()
    }

    pub(super) fn parameters(&self) -> &Record {
        match &self.root().kind {
            Kind::Struct { record, .. } => record,
            _ => unreachable!("decoding makes the root a struct"),
        }
    }

    /// Checks an event by the rules of rkyv's validator, without allocating. It need not be aligned.
    pub fn check(&self, bytes: &[u8]) -> Result<(), ReadError> {
        check::check(self.cursor(bytes)?)
    }

    /// Checks an event, and copies it out as one field for each parameter.
    pub fn read_fields(&self, bytes: &[u8]) -> Result<Fields, ReadError> {
        let root = self.cursor(bytes)?;
        check::check(root)?;
        read::read_fields(root)
    }

    /// Whether its numbers are little-endian and its pointers have 32 bits.
    pub(crate) fn has_default_format(&self) -> bool {
        !self.decoded.format.big_endian && self.decoded.format.word == 4
    }

    /// The parameters, as a struct with named fields.
    pub(crate) fn root(&self) -> &Shape {
        &self.decoded.root
    }

    /// A cursor on the parameters of an event, which need not have been checked.
    #[inline]
    pub(crate) fn cursor<'a>(&'a self, bytes: &'a [u8]) -> Result<Cursor<'a>, ReadError> {
        let at = bytes.len().checked_sub(self.root().size).ok_or(ReadError::Misplaced(0))?;
        Ok(Cursor { archive: Archive { bytes, format: self.decoded.format }, shape: self.root(), at })
    }
}

/// The position and the name of each step to each key in `shape`.
fn key_paths(shape: &Shape) -> Vec<Vec<(usize, &str)>> {
    let record = match &shape.kind {
        Kind::Box(inner) => return key_paths(inner),
        Kind::Struct { record, .. } => record,
        _ => return Vec::new(),
    };
    let mut paths = Vec::new();
    for (at, field) in record.fields.iter().enumerate() {
        let step = (record.style != Style::Newtype).then_some((at, &*field.name));
        let inner = if field.key { vec![Vec::new()] } else { key_paths(&field.shape) };
        paths.extend(inner.into_iter().map(|rest| step.into_iter().chain(rest).collect::<Vec<_>>()));
    }
    paths
}
