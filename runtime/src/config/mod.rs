//! A node's settings, and how the builder, the environment and a config file combine into them.
//!
//! Each of those three sources yields a [`Choices`], in which any setting may be missing. [`Choices::or`]
//! merges them in that order of precedence, and [`Choices::into_settings`] fills in the defaults and checks
//! the values. The result is a [`Settings`], which never changes while the node is open.
//!
//! - `choices` holds what the user gave, and is also the format of the config file.
//! - `settings` holds the defaults and the checks, and derives addresses and sizes from the result.
//! - `pacing` holds the settings that a supplier may override.
//! - `rules` holds the settings that apply only to the subjects that match a pattern.
//! - `keys` loads encryption keys, and says which keys protect which subject.
//! - `seeds` resolves the hosts through which nodes find each other without multicast.
//! - `file` reads TOML, with its sizes and durations.
//! - `check` holds the checks that several of these files need.
//!
//! # Adding a setting
//!
//! 1. Add an `Option` field to [`Choices`], and name it in [`Choices::or`]. The field's name is the setting's
//!    key in the config file.
//! 2. Add a field to [`Settings`], and give it its default and its check in [`Choices::into_settings`]. If a
//!    supplier may override the setting, the field belongs in [`Pacing`] instead.
//! 3. Add a method to `NodeBuilder` that sets the choice. Its comment states the default.
//! 4. Read the field where it takes effect, and describe the setting in `docs/configuration.md`.
//!
//! A setting for a pattern of subjects goes into [`Rule`] and `Rules` instead of steps 1 and 2.
//!
//! The code here may read files, look up host names and find an interface, but only while a node opens. It
//! knows nothing of the engine, the queues or the handles: they read a `Settings`, and nothing writes to one.

mod check;
mod choices;
mod file;
mod keys;
mod pacing;
mod rules;
mod seeds;
mod settings;

pub(crate) use self::choices::Choices;
pub(crate) use self::file::read as read_file;
pub(crate) use self::keys::KeySource;
pub use self::keys::read_keys;
pub use self::pacing::Flow;
pub(crate) use self::pacing::Pacing;
pub(crate) use self::rules::{LimitRules, Rule};
pub(crate) use self::seeds::{as_seen_from, seed_listener_ports};
pub(crate) use self::settings::Settings;
