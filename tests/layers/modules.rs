//! Reads a library's source into a tree of modules, by following its `mod` declarations from `lib.rs`.

use std::collections::{BTreeMap, BTreeSet};

use syn::ext::IdentExt;
use syn::visit::Visit;
use syn::{Attribute, Expr, ExprLit, Item, ItemMod, Lit};

use crate::paths::{NamedPath, PathFinder, is_test_code};

/// Returns the text of a file, given its path from the root of the workspace, or `None` if there is no such
/// file.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The names that lead from the crate root to a module. The root's own path is empty.
pub type ModulePath = Vec<String>;

/// One module, without its children and its test code.
#[derive(Default)]
pub struct Module {
    /// The name by which the table of layers knows the module. It differs from the name in the code only if a
    /// `#[path]` attribute names another file.
    pub table_name: String,
    /// The file that holds the module's code.
    pub file: String,
    /// The folder that holds the files of the module's children.
    pub folder: String,
    /// Whether the module is compiled only for tests. The code of such a module is not read.
    pub is_test: bool,
    /// The names of the items that the module defines itself.
    pub definitions: BTreeSet<String>,
    /// Every path that the module's code names.
    pub paths: Vec<NamedPath>,
}

/// The modules of one library.
#[derive(Default)]
pub struct Library {
    /// Every module, the root included.
    pub modules: BTreeMap<ModulePath, Module>,
    /// The module that defines each `#[macro_export]` macro, which code names as if the root defined it.
    pub exported_macros: BTreeMap<String, ModulePath>,
    /// The names that `extern crate self as …` gives to the crate root.
    pub root_aliases: BTreeSet<String>,
}

impl Library {
    /// Reads the library whose `lib.rs` is in the folder `src`. Panics if a file is missing or is not Rust.
    pub fn read(src: &str, read_file: ReadFile) -> Self {
        let mut library = Self::default();
        let root = Module { file: format!("{src}/lib.rs"), folder: src.to_owned(), ..Module::default() };
        library.add_file(ModulePath::new(), root, read_file);
        library
    }

    /// The modules that `parent` declares.
    pub fn children(&self, parent: &[String]) -> Vec<&Module> {
        let is_child = |path: &ModulePath| path.len() == parent.len() + 1 && path.starts_with(parent);
        self.modules.iter().filter(|(path, _)| is_child(path)).map(|(_, module)| module).collect()
    }

    fn add_file(&mut self, path: ModulePath, mut module: Module, read_file: ReadFile) {
        let file = &module.file;
        let text = read_file(file).unwrap_or_else(|| panic!("{file} cannot be read"));
        let syntax = syn::parse_file(&text)
            .unwrap_or_else(|error| panic!("{file}:{}: {error}", error.span().start().line));
        module.is_test = is_test_code(&syntax.attrs);
        let items = if module.is_test { &[] } else { syntax.items.as_slice() };
        self.add_items(path, module, items, read_file);
    }

    fn add_items(&mut self, path: ModulePath, mut module: Module, items: &[Item], read_file: ReadFile) {
        let mut finder = PathFinder::default();
        for item in items {
            if let Item::Mod(declaration) = item {
                self.add_child(&path, &module, declaration, read_file);
                continue;
            }
            finder.visit_item(item);
            let Some(name) = defined_name(item) else {
                continue;
            };
            match item {
                Item::ExternCrate(item) if item.ident == "self" => {
                    self.root_aliases.insert(name.clone());
                }
                Item::Macro(item) if find_attribute(&item.attrs, "macro_export").is_some() => {
                    self.exported_macros.insert(name.clone(), path.clone());
                }
                _ => {}
            }
            module.definitions.insert(name);
        }
        module.paths = finder.into_paths();
        self.modules.insert(path, module);
    }

    fn add_child(
        &mut self,
        parent_path: &[String],
        parent: &Module,
        declaration: &ItemMod,
        read_file: ReadFile,
    ) {
        let name = declaration.ident.unraw().to_string();
        let path = [parent_path, std::slice::from_ref(&name)].concat();
        let folder = format!("{}/{name}", parent.folder);
        let mut child = Module { table_name: name, folder, ..Module::default() };

        if let Some(relative_file) = path_attribute(&declaration.attrs) {
            child.file = format!("{}/{relative_file}", folder_of(&parent.file));
            child.folder = folder_of(&child.file).to_owned();
            child.table_name = table_name_of(&child.file).to_owned();
        } else if declaration.content.is_some() {
            child.file = parent.file.clone();
        } else {
            child.file = format!("{}.rs", child.folder);
            if read_file(&child.file).is_none() {
                child.file = format!("{}/mod.rs", child.folder);
            }
        }

        if is_test_code(&declaration.attrs) {
            child.is_test = true;
            self.modules.entry(path).or_insert(child);
        } else if let Some((_, items)) = &declaration.content {
            self.add_items(path, child, items, read_file);
        } else {
            self.add_file(path, child, read_file);
        }
    }
}

/// The name that `item` defines, if it defines one. A `use` only borrows its names.
fn defined_name(item: &Item) -> Option<String> {
    let ident = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::ExternCrate(item) => item.rename.as_ref().map_or(&item.ident, |(_, rename)| rename),
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        _ => return None,
    };
    Some(ident.unraw().to_string())
}

fn find_attribute<'a>(attributes: &'a [Attribute], name: &str) -> Option<&'a Attribute> {
    attributes.iter().find(|attribute| attribute.path().is_ident(name))
}

/// The file that a `#[path = "…"]` attribute names.
fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = find_attribute(attributes, "path")?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(file), .. }) => Some(file.value()),
        _ => None,
    }
}

fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Returns `name` for both `folder/name.rs` and `folder/name/mod.rs`.
fn table_name_of(file: &str) -> &str {
    let stem = file.trim_end_matches("/mod.rs").trim_end_matches(".rs");
    stem.rsplit_once('/').map_or(stem, |(_, name)| name)
}
