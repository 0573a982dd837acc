//! A live interface, printed as Rust.

use fanfare::directory::Schema;

use crate::support::*;

#[allow(dead_code, reason = "only its types are needed")]
#[path = "../schema/random.rs"]
mod random;

#[fanfare::data]
struct Pair<T>(#[key] T, (T,));

#[fanfare::interface(rename = "Odd family")]
trait Odd {
    #[event(priority = -5)]
    fn all(&mut self, #[key] r#type: &str, all: random::Everything, bytes: &[u8]);
    #[request]
    #[event(rename = "is it\"?")]
    fn ask(
        &mut self,
        #[fanfare(rename = "reply")] one: Pair<u8>,
        #[fanfare(rename = "1 é")] other: Pair<f32>,
    ) -> Result<(), String>;
}

/// The expected source, which is included to show that it compiles. Set `FANFARE_TEST_BLESS` to write the
/// file anew.
#[allow(clippy::all)]
mod printed {
    include!("source.printed");
}

#[test]
fn the_printed_source_compiles_and_has_the_same_schemas() {
    let [node] = nodes(domain());
    let schemas = |subject| node.directory(subject).unwrap().suppliers().remove(0).schemas;
    let _original: OddSupplier = node.supplier("a").open().unwrap();
    let source = Schema::to_rust(&schemas("a"));
    if std::env::var_os("FANFARE_TEST_BLESS").is_some() {
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/source.printed"), &source).unwrap();
    }
    assert_eq!(source, include_str!("source.printed"));
    let _copy: printed::OddFamilySupplier = node.supplier("b").open().unwrap();
    assert!(schemas("a").iter().map(Schema::fingerprint).eq(schemas("b").iter().map(Schema::fingerprint)));
}
