//! Reads a relay's TOML file.

use std::fmt;
use std::path::Path;

use serde::de::value::{MapAccessDeserializer, StringDeserializer};
use serde::de::{DeserializeSeed, Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Route;
use crate::config::{self, Choices};
use crate::{Error, Filter, NodeBuilder, Pattern, limits};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct File {
    network: Vec<Network>,
    route: Vec<RouteTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RouteTable {
    from: String,
    to: String,
    #[serde(deserialize_with = "patterns")]
    subjects: Vec<String>,
    #[serde(default, deserialize_with = "sql")]
    filter: Filter,
    #[serde(default, deserialize_with = "etcl")]
    etcl: Filter,
    #[serde(default)]
    rename: Rename,
    max_suppliers: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Rename {
    from: String,
    to: String,
}

/// Adds what the file at `path` has to `networks` and `routes`.
pub(super) fn read(
    path: &Path,
    networks: &mut Vec<(Option<String>, NodeBuilder)>,
    routes: &mut Vec<Route>,
) -> Result<(), Error> {
    let file: File = config::read_file(path)?;
    networks.extend(
        file.network.into_iter().map(|network| (network.name, NodeBuilder::of(network.node.anchored(path)))),
    );
    routes.extend(file.route.into_iter().map(|table| Route {
        from: table.from,
        to: table.to,
        patterns: table.subjects,
        filter: Ok(table.filter.and(table.etcl)),
        rename: (table.rename.from, table.rename.to),
        max_suppliers: table.max_suppliers.unwrap_or(limits::RELAY_SUPPLIERS),
    }));
    Ok(())
}

// These are checked while they are read, so that an error has its line.

fn patterns<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let texts = Vec::<String>::deserialize(input)?;
    texts.iter().try_for_each(|text| Pattern::parse(text).map(drop)).map_err(D::Error::custom)?;
    Ok(texts)
}

fn sql<'de, D: Deserializer<'de>>(input: D) -> Result<Filter, D::Error> {
    Filter::sql(&String::deserialize(input)?).map_err(D::Error::custom)
}

fn etcl<'de, D: Deserializer<'de>>(input: D) -> Result<Filter, D::Error> {
    Filter::etcl(&String::deserialize(input)?).map_err(D::Error::custom)
}

/// A node's settings and a `name`. With serde's `flatten`, unknown keys would pass and errors would lose their line.
struct Network {
    name: Option<String>,
    node: Choices,
}

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Table;

        impl<'de> Visitor<'de> for Table {
            type Value = Network;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table of a node's settings")
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Network, A::Error> {
                let mut rest = WithoutName { table, name: None };
                let node = Choices::deserialize(MapAccessDeserializer::new(&mut rest))?;
                Ok(Network { name: rest.name, node })
            }
        }

        input.deserialize_map(Table)
    }
}

/// A table that keeps its `name` to itself.
struct WithoutName<A> {
    table: A,
    name: Option<String>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for WithoutName<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        match self.table.next_key_seed(UnlessName(seed))? {
            Some(Err(seed)) => {
                self.name = Some(self.table.next_value()?);
                self.next_key_seed(seed)
            }
            other => Ok(other.and_then(Result::ok)),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.table.next_value_seed(seed)
    }
}

/// Reads a key with its seed, or gives the seed back if the key is `name`.
struct UnlessName<K>(K);

impl<'de, K: DeserializeSeed<'de>> DeserializeSeed<'de> for UnlessName<K> {
    type Value = Result<K::Value, K>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        let key = String::deserialize(input)?;
        if key == "name" { Ok(Err(self.0)) } else { self.0.deserialize(StringDeserializer::new(key)).map(Ok) }
    }
}
