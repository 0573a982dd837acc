//! Checks that every module imports only from the layers below its own.
//!
//! - `order` is the table of layers.
//! - `modules` reads a library's source into a tree of modules.
//! - `paths` finds the paths that a piece of code names.
//! - `resolve` follows a path to the modules that it leads through.
//! - `check` compares those modules with the table.
//! - `tests` tries the checker on small libraries in memory.
//!
//! Comments, doc links, visibilities and test code are exempt. The check reads source and expands no macro,
//! so it does not see a path that a procedural macro generates, or one that is written in a string.

mod check;
mod modules;
mod order;
mod paths;
mod resolve;
mod tests;

use std::path::Path;

use check::Problem;

#[test]
fn every_module_imports_only_from_lower_layers() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let read_file = |file: &str| std::fs::read_to_string(workspace.join(file)).ok();

    let problems = check::check(order::ORDER, &read_file);

    let report: Vec<String> = problems.iter().map(Problem::to_string).collect();
    assert!(report.is_empty(), "the code does not keep to its layers:\n\n{}\n", report.join("\n\n"));
}
