//! Follows a path through a library's modules and re-exports, much as the compiler does.
//!
//! Unlike the compiler, this code keeps types, values and macros in one namespace, in which a module comes
//! first. It also takes a `use` inside a function to hold for the whole module.

use crate::modules::{Library, Module, ModulePath};
use crate::paths::PathKind;

/// Where a path leads.
pub struct Resolution {
    /// The modules that the path enters, in order. After a re-export come those that the re-export's path
    /// enters.
    pub entered: Vec<ModulePath>,
    pub target: Target,
}

/// What is at the end of a path.
#[derive(PartialEq)]
pub enum Target {
    Module(ModulePath),
    /// An item of the library, or something within one, such as a variant or a method.
    Item,
    /// Something that the library's source does not define: a local variable, another crate's item, or a name
    /// that a macro generates.
    Unknown,
}

/// Follows the path `segments`, which is written in the module `scope`.
pub fn resolve(library: &Library, scope: &[String], segments: &[String]) -> Resolution {
    let mut resolver = Resolver { library, entered: Vec::new(), open_lookups: Vec::new() };
    let target = resolver.follow(scope, segments);
    Resolution { entered: resolver.entered, target }
}

/// The path that a `use` in `module` gives the name `name`.
pub fn imported_path<'a>(module: &'a Module, name: &str) -> Option<&'a [String]> {
    let gives_name = |kind: &PathKind| matches!(kind, PathKind::Import { name: given } if given == name);
    let import = module.paths.iter().find(|path| gives_name(&path.kind))?;
    Some(&import.segments)
}

struct Resolver<'a> {
    library: &'a Library,
    entered: Vec<ModulePath>,
    /// The names that are being looked up, each as a full path. Imports can form a cycle, which this list
    /// breaks.
    open_lookups: Vec<ModulePath>,
}

impl Resolver<'_> {
    fn follow(&mut self, scope: &[String], segments: &[String]) -> Target {
        let mut module = scope.to_vec();
        for (index, segment) in segments.iter().enumerate() {
            match segment.as_str() {
                "crate" => module.clear(),
                "self" => {}
                "super" => module.truncate(module.len().saturating_sub(1)),
                name if index == 0 && self.library.root_aliases.contains(name) => module.clear(),
                name => match self.look_up(&module, name) {
                    Target::Module(next) => module = next,
                    end => return end,
                },
            }
        }
        Target::Module(module)
    }

    /// Finds what `name` means in the module `scope`.
    fn look_up(&mut self, scope: &[String], name: &str) -> Target {
        let full_path = [scope, &[name.to_owned()]].concat();
        if self.library.modules.contains_key(&full_path) {
            self.entered.push(full_path.clone());
            return Target::Module(full_path);
        }
        if self.library.modules[scope].definitions.contains(name) {
            return Target::Item;
        }
        if scope.is_empty()
            && let Some(home) = self.library.exported_macros.get(name)
        {
            self.follow(scope, home);
            return Target::Item;
        }
        if self.open_lookups.contains(&full_path) {
            return Target::Unknown;
        }
        self.open_lookups.push(full_path);
        let target = self.look_up_in_imports(scope, name);
        self.open_lookups.pop();
        target
    }

    fn look_up_in_imports(&mut self, scope: &[String], name: &str) -> Target {
        let module = &self.library.modules[scope];
        if let Some(segments) = imported_path(module, name) {
            return self.follow(scope, segments);
        }
        for glob in module.paths.iter().filter(|path| path.kind == PathKind::Glob) {
            let entered_before = self.entered.len();
            if let Target::Module(source) = self.follow(scope, &glob.segments) {
                let target = self.look_up(&source, name);
                if target != Target::Unknown {
                    return target;
                }
            }
            // This glob does not supply the name, so the path does not lead through the glob's modules.
            self.entered.truncate(entered_before);
        }
        Target::Unknown
    }
}
