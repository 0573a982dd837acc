//! Compares a library's modules and imports with the table of layers.

use std::collections::BTreeSet;
use std::fmt;

use crate::modules::{Library, ModulePath, ReadFile};
use crate::order::Layers;
use crate::paths::{NamedPath, PathKind};
use crate::resolve::{Target, imported_path, resolve};

/// Where the table is, for the advice in a failure.
const TABLE_FILE: &str = "tests/layers/order.rs";

/// One way in which the code and the table disagree.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Problem {
    /// The table has layers for a folder that belongs to no module.
    UnknownFolder { folder: &'static str },
    /// The table lists a module that `folder` does not have.
    UnknownModule { folder: &'static str, module: String },
    /// The table lists a module twice.
    RepeatedModule { folder: &'static str, module: String },
    /// `folder` has a module that the table does not list.
    UnlistedModule { folder: &'static str, module: String },
    /// Code in the module `importer` of `folder` names something in `imported`, which is not on a lower
    /// level.
    Import {
        file: String,
        line: usize,
        path: String,
        folder: &'static str,
        importer: String,
        imported: String,
    },
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownFolder { folder } => {
                write!(
                    f,
                    "{TABLE_FILE} has layers for {folder}, which is no module's folder. Correct or remove them."
                )
            }
            Self::UnknownModule { folder, module } => {
                write!(
                    f,
                    "{TABLE_FILE} lists `{module}`, but {folder} has no such module. Correct or remove the entry."
                )
            }
            Self::RepeatedModule { folder, module } => {
                write!(f, "{TABLE_FILE} lists `{module}` of {folder} more than once. Keep one entry.")
            }
            Self::UnlistedModule { folder, module } => write!(
                f,
                "{folder} has a module `{module}` that is on no level. Add it to {TABLE_FILE}, after every module \
                 that it imports."
            ),
            Self::Import { file, line, path, folder, importer, imported } => write!(
                f,
                "{file}:{line}: `{importer}` imports from `{imported}` (`{path}`), which is not below it in {folder}.\n  \
                 Move the item down to `{importer}` or lower, or have the caller pass in what is needed. If the \
                 order itself is wrong, change {TABLE_FILE}."
            ),
        }
    }
}

/// Checks every library that `order` has a folder of, and returns the problems in a fixed order.
pub fn check(order: &[Layers], read_file: ReadFile) -> Vec<Problem> {
    let mut problems = BTreeSet::new();
    let sources: BTreeSet<&str> = order.iter().map(|layers| src_folder(layers.folder)).collect();
    for src in sources {
        let library = Library::read(src, read_file);
        for layers in order.iter().filter(|layers| src_folder(layers.folder) == src) {
            let owner = library.modules.iter().find(|(_, module)| module.folder == layers.folder);
            let Some((parent, _)) = owner else {
                problems.insert(Problem::UnknownFolder { folder: layers.folder });
                continue;
            };
            let folder = Folder { library: &library, parent, layers };
            problems.extend(folder.check_table());
            problems.extend(folder.check_imports());
        }
    }
    problems.into_iter().collect()
}

/// The `src` folder that `folder` is, or lies in.
fn src_folder(folder: &str) -> &str {
    match folder.find("/src/") {
        Some(start) => &folder[..start + "/src".len()],
        None => folder,
    }
}

/// A folder that has layers.
struct Folder<'a> {
    library: &'a Library,
    /// The module whose children are in the folder. Its own code is on no level, and may import all of them.
    parent: &'a ModulePath,
    layers: &'a Layers,
}

impl Folder<'_> {
    /// Checks that the table lists exactly the folder's modules.
    fn check_table(&self) -> Vec<Problem> {
        let folder = self.layers.folder;
        let children = self.library.children(self.parent);
        let mut problems = Vec::new();
        let mut listed = BTreeSet::new();
        for name in self.layers.levels.concat() {
            if !listed.insert(name) {
                problems.push(Problem::RepeatedModule { folder, module: name.to_owned() });
            }
            if !children.iter().any(|child| child.table_name == name) {
                problems.push(Problem::UnknownModule { folder, module: name.to_owned() });
            }
        }
        for child in children {
            if !child.is_test && !listed.contains(child.table_name.as_str()) {
                problems.push(Problem::UnlistedModule { folder, module: child.table_name.clone() });
            }
        }
        problems
    }

    /// Checks every path that is written in the folder's modules, at any depth.
    fn check_imports(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (scope, module) in &self.library.modules {
            let Some(importer) = self.layer_of(scope) else {
                continue;
            };
            for path in &module.paths {
                if let Some(imported) = self.imported_layer(scope, path)
                    && self.forbids(importer, imported)
                {
                    problems.push(Problem::Import {
                        file: module.file.clone(),
                        line: path.line,
                        path: path.segments.join("::"),
                        folder: self.layers.folder,
                        importer: importer.to_owned(),
                        imported: imported.to_owned(),
                    });
                }
            }
        }
        problems
    }

    /// The layer of this folder that `path`, which is written in `scope`, imports from.
    fn imported_layer(&self, scope: &ModulePath, path: &NamedPath) -> Option<&str> {
        // A `use` that reaches another module is judged on its own line, and not again wherever its name
        // appears.
        if path.kind == PathKind::Inline
            && let Some(import) = imported_path(&self.library.modules[scope], &path.segments[0])
            && first_outside(scope, &resolve(self.library, scope, import).entered).is_some()
        {
            return None;
        }
        let resolution = resolve(self.library, scope, &path.segments);
        // Only a `use` can name a module. Elsewhere this is a variable or a macro with the same name as a
        // module.
        if path.kind == PathKind::Inline && matches!(resolution.target, Target::Module(_)) {
            return None;
        }
        self.layer_of(first_outside(scope, &resolution.entered)?)
    }

    /// The name of the folder's module that is, or contains, `module`.
    fn layer_of(&self, module: &[String]) -> Option<&str> {
        if !module.starts_with(self.parent) {
            return None;
        }
        let layer = module.get(..=self.parent.len())?;
        Some(&self.library.modules[layer].table_name)
    }

    /// Whether the table forbids the import. A module that is on no level is reported by `check_table`
    /// instead.
    fn forbids(&self, importer: &str, imported: &str) -> bool {
        let level_of = |name| self.layers.levels.iter().position(|level| level.contains(&name));
        let (Some(importer_level), Some(imported_level)) = (level_of(importer), level_of(imported)) else {
            return false;
        };
        importer != imported && imported_level >= importer_level
    }
}

/// The first of the `entered` modules that does not contain `scope`, which is the one that `scope` depends
/// on.
///
/// A path passes through the modules that contain `scope`, so what those re-export counts as its real
/// module's. What any other module re-exports is that module's own import, and is judged there.
fn first_outside<'a>(scope: &[String], entered: &'a [ModulePath]) -> Option<&'a ModulePath> {
    entered.iter().find(|module| !scope.starts_with(module))
}
