//! Tries the checker on a small library in memory, in which each test replaces a file or two.

use std::collections::BTreeMap;

use crate::check::{Problem, check};
use crate::order::Layers;

const ORDER: &[Layers] = &[
    Layers { folder: "demo/src", levels: &[&["low"], &["middle"], &["high", "support"]] },
    Layers { folder: "demo/src/middle", levels: &[&["shared"], &["send", "recv"]] },
];

const LIB: &str = r#"
    extern crate self as demo;
    mod high;
    mod low;
    mod middle;
    #[path = "support.rs"]
    pub mod __support;
    #[cfg(test)]
    mod file_that_is_never_read;
    pub use high::{High, High as Renamed, inner::*};
    pub use low::Low;
    pub use other_crate::{Foreign, high};
    pub struct Root;
"#;

const MIDDLE: &str = "
    mod recv;
    mod send;
    mod shared;
    pub use self::{recv::Receiver, shared::Shared};
    use send::Sender;
    pub struct Middle(Sender, recv::Receiver);
";

const HIGH: &str = "
    pub use crate::low::Low;
    pub struct High;
    pub mod inner { pub struct Inner; }
    #[macro_export]
    macro_rules! exported { () => {} }
";

const FILES: &[(&str, &str)] = &[
    ("lib.rs", LIB),
    ("low.rs", "pub struct Low;"),
    ("middle/mod.rs", MIDDLE),
    ("middle/shared.rs", "pub struct Shared;"),
    ("middle/send.rs", "pub struct Sender;"),
    ("middle/recv.rs", "pub struct Receiver;"),
    ("high.rs", HIGH),
    ("support.rs", ""),
];

/// Checks the library against `order`, with the files in `changes` added or replaced.
fn problems(order: &[Layers], changes: &[(&str, &str)]) -> Vec<Problem> {
    let files: BTreeMap<&str, &str> = FILES.iter().chain(changes).copied().collect();
    check(order, &|file| files.get(file.strip_prefix("demo/src/")?).map(|text| text.to_string()))
}

/// Asserts that each of `sources`, as the text of `file`, has one problem: an import from the module
/// `expected`.
#[track_caller]
fn assert_caught(file: &str, expected: &str, sources: &[&str]) {
    for source in sources {
        let found = problems(ORDER, &[(file, source)]);
        let is_caught = matches!(&found[..], [Problem::Import { imported, .. }] if imported == expected);
        assert!(is_caught, "{source}: {found:?}");
    }
}

/// Asserts that each of `sources`, as the text of `file`, has no problem.
#[track_caller]
fn assert_allowed(file: &str, sources: &[&str]) {
    for source in sources {
        assert_eq!(problems(ORDER, &[(file, source)]), [], "{source}");
    }
}

#[test]
fn every_form_of_use_is_caught() {
    let sources = [
        "use crate::high;",
        "use crate::high::High;",
        "pub(crate) use crate::high::High as Other;",
        "use crate::high::High as _;",
        "use crate::high::*;",
        "use crate::high::{self};",
        "use crate::high::{self as other};",
        "use crate::{Root, {high::{inner::Inner}}};",
        "use {std::fmt, crate::r#high::High};",
        "use demo::high::High;",
        "fn f() { use crate::high::High; }",
    ];
    assert_caught("low.rs", "high", &sources);
}

#[test]
fn inline_paths_are_caught() {
    let sources = [
        "fn f() { crate::high::High::new(); }",
        "fn f() { crate::high::generated_by_a_macro(); }",
        "struct S(Vec<Option<crate::high::High>>);",
        "impl crate::high::Trait for S {}",
        "type T = <S as crate::high::Trait>::Output;",
        "fn f(crate::high::High: _) {}",
        "#[derive(crate::high::Derive)] struct S;",
        "use crate as root; type T = root::high::High;",
    ];
    assert_caught("low.rs", "high", &sources);
}

#[test]
fn paths_in_macros_are_caught() {
    let sources = [
        "fn f() { assert!(matches!(x, [crate::high::High])); }",
        "macro_rules! m { () => { $crate::high::High } }",
        "macro_rules! m { () => { use $crate::{Root, high::High}; } }",
        "macro_rules! m { ($($name:ident)*) => { use $crate::high::inner::{$($name),*}; } }",
        "m! { struct S(pub (crate::high::High, u8)); }",
        "macro_rules! m { ($name:ident) => { $crate::high::$name } }",
        "crate::exported!();",
    ];
    assert_caught("low.rs", "high", &sources);
}

#[test]
fn chains_of_super_are_caught() {
    assert_caught(
        "low.rs",
        "high",
        &["use super::high::High;", "mod inner { use super::super::high::High; }"],
    );
    assert_caught("middle/send.rs", "high", &["type T = self::super::super::high::High;"]);
}

#[test]
fn a_name_that_the_root_exports_counts_as_its_real_modules() {
    let sources = [
        "use crate::High;",
        "use crate::Renamed;",
        "use crate::Inner;",
        "fn f() { crate::High::new(); }",
        "use crate::*; type T = High;",
    ];
    assert_caught("low.rs", "high", &sources);
    assert_allowed("middle/send.rs", &["use crate::{Foreign, Low, Root};", "use crate::*; type T = Low;"]);
}

#[test]
fn a_name_that_a_parent_exports_counts_as_its_real_modules() {
    let sources = [
        "use super::Receiver;",
        "use crate::middle::Receiver;",
        "use crate::middle; type T = middle::Receiver;",
        "use super::*; type T = recv::Receiver;",
    ];
    assert_caught("middle/send.rs", "recv", &sources);
    assert_caught("middle/shared.rs", "send", &["use super::Sender;"]);
    assert_allowed("middle/send.rs", &["use super::Shared;"]);
}

#[test]
fn a_low_item_may_not_be_reached_through_a_high_module() {
    assert_caught("middle/send.rs", "high", &["use crate::high::Low;"]);
}

#[test]
fn modules_on_one_level_may_not_import_each_other() {
    assert_caught("middle/send.rs", "recv", &["use super::recv::Receiver;"]);
    assert_caught("middle/recv.rs", "send", &["use crate::middle::send::Sender;"]);
    assert_caught("support.rs", "high", &["use crate::high::High;"]);
    assert_caught("high.rs", "support", &["use crate::__support::Anything;"]);
}

#[test]
fn a_mod_rs_is_held_to_the_layers_of_the_folder_above() {
    assert_caught("middle/mod.rs", "high", &[&format!("{MIDDLE} use crate::high::High;")]);
}

#[test]
fn a_module_may_use_lower_layers_itself_and_what_its_parents_define() {
    let sources = [
        "use crate::low::Low; use super::shared::Shared;",
        "use crate::middle::send::Sender;",
        "use super::Middle; use crate::Root;",
        "use super::*; fn f(recv: Middle) { drop(recv); }",
        "mod high { pub struct Own; } use high::Own;",
        "use other_crate::high::High; use other_crate;",
        "#[crate::high] struct NamedLikeAModule;",
    ];
    assert_allowed("middle/send.rs", &sources);
}

#[test]
fn globs_that_import_each_other_are_followed_to_an_end() {
    assert_allowed(
        "low.rs",
        &["mod a { pub use super::b::*; type T = Missing; } mod b { pub use super::a::*; }"],
    );
}

#[test]
fn comments_strings_and_visibilities_are_no_imports() {
    let sources = [
        "// use crate::high::High;\n/* crate::high::High */",
        "//! [`crate::High`]\n/// [`High`](crate::high::High)\nstruct S;",
        "const TEXT: &str = \"crate::high::High\";",
        "pub(in crate::high::High) struct S;",
        "m! { pub(in crate::high::High) struct S; }",
    ];
    assert_allowed("low.rs", &sources);
}

#[test]
fn test_code_is_exempt() {
    let sources = [
        "#![cfg(test)] use crate::High;",
        "#[cfg(test)] use crate::High;",
        "#[cfg(test)] mod tests { use crate::High; }",
        "#[cfg(test)] #[path = \"elsewhere.rs\"] mod tests;",
        "#[cfg(all(test, unix))] fn f(_: crate::High) {}",
        "#[test] fn f() { crate::High; }",
        "impl S { #[cfg(test)] fn f(_: crate::High) {} }",
        "struct S { #[cfg(test)] field: crate::High }",
        "fn f() { #[cfg(test)] let x = crate::High; #[cfg(test)] crate::High::new(); }",
        "#[cfg_attr(test, derive(crate::high::Derive))] struct S;",
    ];
    assert_allowed("low.rs", &sources);
}

#[test]
fn code_that_is_also_built_without_the_tests_is_not_exempt() {
    let sources = [
        "#[cfg(not(test))] use crate::High;",
        "#[cfg(any(test, fuzzing))] use crate::High;",
        "#[cfg(test)] mod tests {} use crate::High;",
        "#[cfg_attr(test, derive(Debug))] struct S(crate::High);",
    ];
    assert_caught("low.rs", "high", &sources);
}

#[test]
fn a_failure_names_the_file_the_line_and_both_modules_once() {
    let deep = "use crate::{\n    Root,\n    High,\n};\nfn f(_: High) {}";
    let found = problems(ORDER, &[("low.rs", "mod deep;"), ("low/deep.rs", deep)]);
    let [problem] = &found[..] else { panic!("{found:?}") };
    let message = problem.to_string();
    assert!(
        message.starts_with("demo/src/low/deep.rs:3: `low` imports from `high` (`crate::High`)"),
        "{message}"
    );
    assert!(message.contains("Move the item down"), "{message}");
}

#[test]
fn the_table_must_list_exactly_the_modules_that_exist() {
    let folder = "demo/src/middle";
    let order = [
        Layers { folder, levels: &[&["shared", "gone"], &["send", "shared"]] },
        Layers { folder: "demo/src/nowhere", levels: &[] },
    ];
    let expected = [
        Problem::UnknownFolder { folder: "demo/src/nowhere" },
        Problem::UnknownModule { folder, module: "gone".into() },
        Problem::RepeatedModule { folder, module: "shared".into() },
        Problem::UnlistedModule { folder, module: "recv".into() },
    ];
    assert_eq!(problems(&order, &[]), expected);
}

#[test]
fn a_module_for_tests_may_be_listed() {
    let order = [Layers { folder: "demo/src/low", levels: &[&["simulator"]] }];
    assert_eq!(problems(&order, &[("low.rs", "#[cfg(test)] mod simulator;")]), []);
}
