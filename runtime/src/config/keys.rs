//! Where keys come from, and which subjects have their own.

use std::path::{Path, PathBuf};

use fanfare_multicast::seal::{Key, KeyScope};

use crate::Error;
use crate::base::subject::Pattern;

/// More than any list of keys takes. It keeps a wrong path from filling the memory.
const FILE_BYTES: u64 = 64 * 1024;

/// A list of keys, the first of which seals.
#[derive(Debug, Clone, serde::Deserialize)]
#[serde(from = "PathBuf")]
pub(crate) enum Source {
    File(PathBuf),
    Given(Vec<Key>),
}

impl From<PathBuf> for Source {
    fn from(path: PathBuf) -> Self {
        Self::File(path)
    }
}

impl Source {
    /// At least one key.
    pub fn load(&self) -> Result<Vec<Key>, Error> {
        match self {
            Self::File(path) => read_keys(path),
            Self::Given(keys) if keys.is_empty() => Err(Error::invalid("a list of keys is empty")),
            Self::Given(keys) => Ok(keys.clone()),
        }
    }

    /// Makes a path in a config file relative to that file.
    pub(super) fn anchor(&mut self, config: &Path) {
        if let (Self::File(path), Some(folder)) = (self, config.parent()) {
            *path = folder.join(&*path);
        }
    }
}

/// Reads a key file: one key a line, with blank lines and `#` comments skipped.
pub fn read_keys(path: impl AsRef<Path>) -> Result<Vec<Key>, Error> {
    use std::io::Read;

    let path = path.as_ref();
    // A key that was given in the place of its file must not reach a log.
    if path.to_str().is_some_and(|text| {
        text.len() >= 64 && text.get(text.len() - 64..).is_some_and(|end| end.parse::<Key>().is_ok())
    }) && !path.exists()
    {
        return Err(Error::invalid(
            "the path of a key file is itself a key; save the key in a file, and name that",
        ));
    }
    let refuse =
        |cause: &dyn std::fmt::Display| Error::invalid(format!("key file {}: {cause}", path.display()));
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(FILE_BYTES).read_to_end(&mut bytes))
        .map_err(|error| refuse(&error))?;
    let text = String::from_utf8(bytes).map_err(|_| refuse(&"it is not UTF-8; save it in that encoding"))?;
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default().trim());
    let parse = |(line, number): (&str, u32)| {
        line.parse().map_err(|error| refuse(&format_args!("line {number}: {error}")))
    };
    let keys: Vec<Key> =
        lines.zip(1..).filter(|(line, _)| !line.is_empty()).map(parse).collect::<Result<_, _>>()?;
    if keys.is_empty() { Err(refuse(&"it has no key; `fanfare keygen` prints one")) } else { Ok(keys) }
}

/// A node's keys as it opens.
#[derive(Debug, Clone, Default)]
pub(crate) struct Keyring {
    /// By [`KeyScope`]. It is empty on a node without keys.
    pub scopes: Vec<Vec<Key>>,
    /// The patterns of all rings but the first.
    patterns: Vec<Pattern>,
}

impl Keyring {
    pub(super) fn new(domain: Option<&Source>, subjects: Vec<(Pattern, &Source)>) -> Result<Self, Error> {
        if let (None, Some((pattern, _))) = (domain, subjects.first()) {
            let pattern = pattern.as_str();
            return Err(Error::invalid(format!(
                "the pattern {pattern:?} has a key and the domain has none, so its schemas would travel in the clear; set key_file too"
            )));
        }
        if subjects.len() >= KeyScope::COUNT {
            return Err(Error::invalid(format!(
                "{} patterns have keys, and the limit is {}",
                subjects.len(),
                KeyScope::COUNT - 1
            )));
        }
        let scopes = domain
            .into_iter()
            .chain(subjects.iter().map(|(_, source)| *source))
            .map(Source::load)
            .collect::<Result<_, _>>()?;
        Ok(Self { scopes, patterns: subjects.into_iter().map(|(pattern, _)| pattern).collect() })
    }

    pub fn is_keyed(&self) -> bool {
        !self.scopes.is_empty()
    }

    fn find(&self, is_wanted: impl Fn(&Pattern) -> bool) -> Option<KeyScope> {
        self.patterns.iter().position(is_wanted).map(|at| KeyScope(at as u8 + 1))
    }

    pub fn scope_of(&self, subject: &str) -> KeyScope {
        self.find(|pattern| pattern.matches(subject)).unwrap_or(KeyScope::DOMAIN)
    }

    pub fn guards_any(&self, pattern: &str) -> bool {
        self.find(|known| known.overlaps(pattern)).is_some()
    }

    pub fn ring_named(&self, pattern: &str) -> Option<KeyScope> {
        self.find(|known| known.as_str() == pattern)
    }
}
