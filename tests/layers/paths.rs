//! Finds the paths that a piece of code names: in `use` trees, inline, and among the tokens of macros and
//! attributes.

use proc_macro2::{Delimiter, Ident, Spacing, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ImplItem, Item, Meta, Token, TraitItem, UseTree};

/// A path as the code spells it. A `use` tree gives one for each of its leaves.
pub struct NamedPath {
    /// The names between the `::`, with `crate` for `$crate`.
    pub segments: Vec<String>,
    /// The line of the last segment.
    pub line: usize,
    pub kind: PathKind,
}

/// How a path appears in the code.
#[derive(PartialEq)]
pub enum PathKind {
    /// A leaf of a `use` tree, which brings `name` into scope.
    Import { name: String },
    /// A leaf of a `use` tree that ends in `*`. The segments are those before the `*`.
    Glob,
    /// A path in a type, an expression, a pattern or a macro.
    Inline,
}

/// Whether `attributes` keep their item out of every build but that of the tests.
pub fn is_test_code(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        if attribute.path().is_ident("cfg") {
            return attribute.parse_args().is_ok_and(|condition| requires_test(&condition));
        }
        attribute.path().is_ident("test")
    })
}

/// Whether the `cfg` condition can hold only in a build of the tests.
fn requires_test(condition: &Meta) -> bool {
    let Meta::List(list) = condition else {
        return condition.path().is_ident("test");
    };
    let Ok(operands) = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated) else {
        return false;
    };
    if list.path.is_ident("all") {
        return operands.iter().any(requires_test);
    }
    list.path.is_ident("any") && operands.iter().all(requires_test)
}

/// Collects the paths of the items that it visits, and passes over test code.
#[derive(Default)]
pub struct PathFinder {
    paths: Vec<NamedPath>,
}

impl PathFinder {
    pub fn into_paths(self) -> Vec<NamedPath> {
        self.paths
    }

    fn add(&mut self, idents: &[&Ident], kind: PathKind) {
        let Some(last) = idents.last() else {
            return;
        };
        let segments = idents.iter().map(|ident| ident.unraw().to_string()).collect();
        self.paths.push(NamedPath { segments, line: last.span().start().line, kind });
    }

    /// Adds the leaves of `tree`, which follows the segments `prefix`.
    fn add_use_tree(&mut self, prefix: &[&Ident], tree: &UseTree) {
        let import_as = |name: &Ident| PathKind::Import { name: name.unraw().to_string() };
        match tree {
            UseTree::Path(path) => self.add_use_tree(&[prefix, &[&path.ident]].concat(), &path.tree),
            UseTree::Name(leaf) => {
                // `use a::b::{self}` brings the name `b` into scope.
                let name = match prefix.last() {
                    Some(parent) if leaf.ident == "self" => parent,
                    _ => &leaf.ident,
                };
                self.add(&[prefix, &[&leaf.ident]].concat(), import_as(name));
            }
            UseTree::Rename(leaf) => self.add(&[prefix, &[&leaf.ident]].concat(), import_as(&leaf.rename)),
            UseTree::Glob(_) => self.add(prefix, PathKind::Glob),
            UseTree::Group(group) => {
                for branch in &group.items {
                    self.add_use_tree(prefix, branch);
                }
            }
        }
    }

    /// Adds whatever looks like a path among the tokens of a macro or an attribute, which need not parse as
    /// Rust.
    fn scan_tokens(&mut self, stream: TokenStream) {
        let tokens: Vec<TokenTree> = stream.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let Some((first, after_first)) = rest.split_first() {
            rest = match first {
                TokenTree::Ident(ident) if ident == "pub" => skip_restriction(after_first),
                TokenTree::Ident(ident) if ident == "use" => self.scan_use(after_first),
                TokenTree::Ident(ident) => self.scan_path(ident, after_first),
                TokenTree::Group(group) => {
                    self.scan_tokens(group.stream());
                    after_first
                }
                TokenTree::Punct(_) | TokenTree::Literal(_) => after_first,
            };
        }
    }

    /// Adds the path that starts with `first` and goes on in `rest`. Returns the tokens after the path.
    fn scan_path<'a>(&mut self, first: &Ident, mut rest: &'a [TokenTree]) -> &'a [TokenTree] {
        let mut idents = vec![first];
        while let [TokenTree::Punct(left), TokenTree::Punct(right), TokenTree::Ident(next), after @ ..] = rest
            && left.as_char() == ':'
            && left.spacing() == Spacing::Joint
            && right.as_char() == ':'
        {
            idents.push(next);
            rest = after;
        }
        // In `a::b::$name` the macro's caller supplies the end of the path, for which `_` stands in.
        let unknown_end = Ident::new("_", first.span());
        if matches!(rest, [left, right, ..] if is_punct(left, ':') && is_punct(right, ':')) {
            idents.push(&unknown_end);
        }
        self.add(&idents, PathKind::Inline);
        rest
    }

    /// Adds the `use` tree at the start of `tokens`. Returns the tokens after the tree, or all if they are no
    /// tree.
    fn scan_use<'a>(&mut self, tokens: &'a [TokenTree]) -> &'a [TokenTree] {
        let length = tokens.iter().take_while(|token| !is_punct(token, ';')).count();
        let (tree, rest) = tokens.split_at(length);
        // Without its `$`, `$crate` parses as `crate`.
        let tree = tree.iter().filter(|token| !is_punct(token, '$')).cloned().collect();
        let Ok(tree) = syn::parse2(tree) else {
            return tokens;
        };
        self.add_use_tree(&[], &tree);
        rest
    }
}

fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

/// Skips the `(in …)` at the start of `tokens`, which follow a `pub`.
fn skip_restriction(tokens: &[TokenTree]) -> &[TokenTree] {
    if let [TokenTree::Group(group), rest @ ..] = tokens
        && group.delimiter() == Delimiter::Parenthesis
        && matches!(group.stream().into_iter().next(), Some(TokenTree::Ident(ident)) if ident == "in")
    {
        return rest;
    }
    tokens
}

/// Defines methods of [`Visit`] that pass over a node whose own attributes make it test code.
macro_rules! skip_test_code {
    ($($method:ident: $node:ident,)*) => {$(
        fn $method(&mut self, node: &syn::$node) {
            if !is_test_code(&node.attrs) {
                visit::$method(self, node);
            }
        }
    )*};
}

/// The attributes of `$node`, which is an `$enum`, if it is one of the listed variants. `syn` has no accessor
/// for them.
macro_rules! attributes {
    ($node:expr, $enum:ident: $($variant:ident)|*) => {
        match $node {
            $($enum::$variant(node) => node.attrs.as_slice(),)*
            _ => &[],
        }
    };
}

impl Visit<'_> for PathFinder {
    skip_test_code! {
        visit_arm: Arm,
        visit_field: Field,
        visit_field_value: FieldValue,
        visit_local: Local,
        visit_stmt_macro: StmtMacro,
        visit_variant: Variant,
    }

    fn visit_item(&mut self, item: &Item) {
        let attributes = attributes!(item, Item:
            Const | Enum | Fn | Impl | Macro | Mod | Static | Struct | Trait | Type | Union | Use);
        if !is_test_code(attributes) {
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !is_test_code(attributes!(item, ImplItem: Const | Fn | Macro | Type)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_trait_item(&mut self, item: &TraitItem) {
        if !is_test_code(attributes!(item, TraitItem: Const | Fn | Macro | Type)) {
            visit::visit_trait_item(self, item);
        }
    }

    fn visit_expr(&mut self, expr: &Expr) {
        let attributes = attributes!(expr, Expr:
            Block | Call | ForLoop | If | Loop | Macro | Match | MethodCall | Return | Try | Unsafe | While);
        if !is_test_code(attributes) {
            visit::visit_expr(self, expr);
        }
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if let Meta::List(list) = &attribute.meta
            && list.path.is_ident("cfg_attr")
        {
            let condition =
                list.tokens.clone().into_iter().take_while(|token| !is_punct(token, ',')).collect();
            if syn::parse2(condition).is_ok_and(|condition| requires_test(&condition)) {
                return;
            }
        }
        visit::visit_attribute(self, attribute);
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let idents: Vec<&Ident> = path.segments.iter().map(|segment| &segment.ident).collect();
        self.add(&idents, PathKind::Inline);
        // Generic arguments hold paths of their own.
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan_tokens(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.visit_path(&list.path);
        self.scan_tokens(list.tokens.clone());
    }

    /// `pub(in path)` says who may use an item, and imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
