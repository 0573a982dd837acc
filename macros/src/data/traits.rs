//! Gives an archived type the `Debug` and the comparisons of its owned type.
//!
//! Each implementation deserializes the archived value and calls the owned type's implementation. So the two
//! agree, whether the owned type's is derived above the macro (where the macro cannot see it), derived below
//! it, or written by hand. Look-ups in an archived map depend on that agreement, because the map is sorted by
//! its owned keys.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Generics, Ident, Path};

use crate::runtime::Runtime;

const COMPARISONS: [&str; 4] = ["PartialEq", "Eq", "PartialOrd", "Ord"];

/// Implements the traits for `archived`, the archived form of the type `name`.
///
/// `derived` names the traits that the user has rkyv derive for the archived type instead.
pub fn forward(name: &Ident, archived: &Ident, generics: &Generics, derived: &[Path]) -> TokenStream {
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let predicates: Vec<_> = where_clause.iter().flat_map(|clause| &clause.predicates).collect();
    // The `for` defers the bound from here to each use, so the owned type need not have the trait.
    let implement = |path: TokenStream, body: TokenStream| {
        quote! {
            #[automatically_derived]
            impl #impl_generics #path for #archived #type_generics
            where #(#predicates,)* for<'__any> #name #type_generics: #path
            { #body }
        }
    };
    let copy = quote!(&#Runtime::unarchive::<#name #type_generics>);
    let fmt = quote!(::core::fmt);
    let cmp = quote!(::core::cmp);

    let is_derived =
        |name: &str| derived.iter().flat_map(|path| path.segments.last()).any(|last| last.ident == name);
    let mut output = TokenStream::new();
    if !is_derived("Debug") {
        let body = quote! {
            fn fmt(&self, __f: &mut #fmt::Formatter<'_>) -> #fmt::Result {
                #fmt::Debug::fmt(#copy(self), __f)
            }
        };
        output.extend(implement(quote!(#fmt::Debug), body));
    }
    if !COMPARISONS.into_iter().any(is_derived) {
        let compare = |path: TokenStream, method: TokenStream, result: TokenStream| {
            let body = quote! {
                fn #method(&self, __other: &Self) -> #result { #path::#method(#copy(self), #copy(__other)) }
            };
            implement(path, body)
        };
        output.extend([
            compare(quote!(#cmp::PartialEq), quote!(eq), quote!(::core::primitive::bool)),
            implement(quote!(#cmp::Eq), TokenStream::new()),
            compare(
                quote!(#cmp::PartialOrd),
                quote!(partial_cmp),
                quote!(::core::option::Option<#cmp::Ordering>),
            ),
            compare(quote!(#cmp::Ord), quote!(cmp), quote!(#cmp::Ordering)),
        ]);
    }
    output
}
