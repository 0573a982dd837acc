//! Reads the helper attributes that both macros share, and removes them from the item.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Ident, LitStr};

use crate::errors::Errors;

/// Removes and returns the attributes called `name`.
pub fn take(attributes: &mut Vec<Attribute>, name: &str) -> Vec<Attribute> {
    attributes.extract_if(.., |attribute| attribute.path().is_ident(name)).collect()
}

/// Copies the attributes called `name`.
pub fn copy(attributes: &[Attribute], name: &str) -> TokenStream {
    let found = attributes.iter().filter(|attribute| attribute.path().is_ident(name));
    quote!(#(#found)*)
}

/// Parses the `= "…"` of a `rename` into `slot`.
pub fn parse_rename(option: &ParseNestedMeta<'_>, slot: &mut Option<LitStr>) -> syn::Result<()> {
    let name: LitStr = option.value()?.parse()?;
    if name.value().is_empty() || name.value().contains(char::is_control) {
        return Err(syn::Error::new(name.span(), "a name cannot be empty or hold control characters"));
    }
    slot.replace(name).map_or(Ok(()), |_| Err(option.error("`rename` is given twice")))
}

fn parse_default(option: &ParseNestedMeta<'_>, slot: &mut Option<syn::Path>) -> syn::Result<()> {
    if !option.input.is_empty() && !option.input.peek(syn::Token![,]) {
        return Err(option
            .error("`default` takes no value; use an `Option`, or a type whose `Default` gives that value"));
    }
    slot.replace(option.path.clone()).map_or(Ok(()), |_| Err(option.error("`default` is given twice")))
}

/// Reports and removes a `#[request]` on something that is not a method.
pub fn refuse_request(attributes: &mut Vec<Attribute>, errors: &mut Errors) {
    for attribute in take(attributes, "request") {
        errors.add(attribute, "`#[request]` goes on a method of an interface");
    }
}

/// The name in the schema of something that is called `ident` in Rust.
pub fn schema_name(ident: &Ident, rename: Option<&LitStr>) -> LitStr {
    rename.cloned().unwrap_or_else(|| LitStr::new(&ident.unraw().to_string(), ident.span()))
}

/// Reports each name that an earlier one has. Names under `cfg` may exclude each other, so the caller
/// leaves them out, and they are checked when the schema is built.
pub fn require_distinct<'a>(names: impl Iterator<Item = &'a LitStr>, errors: &mut Errors) {
    let mut seen = std::collections::HashSet::new();
    for name in names.filter(|name| !seen.insert(name.value())) {
        errors.add(name, format!("the name `{}` is used twice in the schema; rename one", name.value()));
    }
}

/// The helper attributes of a parameter, a field or a variant.
#[derive(Default)]
pub struct Marks {
    pub key: Option<Attribute>,
    pub rename: Option<LitStr>,
    pub default: Option<syn::Path>,
}

impl Marks {
    pub fn take(attributes: &mut Vec<Attribute>, errors: &mut Errors) -> Self {
        let mut marks = Self::default();
        refuse_request(attributes, errors);
        for key in take(attributes, "key") {
            if key.meta.require_path_only().is_err() {
                errors.add(&key, "`#[key]` takes no arguments");
            }
            marks.key = Some(key);
        }
        for attribute in take(attributes, "fanfare") {
            errors.keep(attribute.parse_nested_meta(|option| {
                if option.path.is_ident("rename") {
                    parse_rename(&option, &mut marks.rename)
                } else if option.path.is_ident("default") {
                    parse_default(&option, &mut marks.default)
                } else {
                    Err(option.error("unknown option; `#[fanfare(…)]` takes `rename = \"…\"` and `default`"))
                }
            }));
        }
        marks
    }
}
