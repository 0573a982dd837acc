//! `#[fanfare::data]`: rkyv's derives and a schema for a struct or an enum.
//!
//! - `model` reads the item, and reports what cannot work.
//! - `emit` writes the expansion. It takes the archived type from `archived`, that type's `Debug` and
//!   comparisons from `traits`, and the bounds and guards of fields from `generics`.

mod archived;
mod emit;
mod generics;
mod model;
mod traits;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::DeriveInput;

use crate::conditional;
use crate::errors::Errors;
use crate::runtime::Runtime;
use crate::types;

/// Expands `#[fanfare::data(arguments)]` on `item`.
pub fn expand(arguments: TokenStream, item: TokenStream) -> TokenStream {
    if let Some(both) = conditional::split(&quote!(#[#Runtime::data(#arguments)]), &item) {
        return both;
    }
    let mut errors = Errors::default();
    if !arguments.is_empty() {
        errors
            .add(arguments, "`#[fanfare::data]` takes no arguments; a type's name is not in its fingerprint");
    }
    let Ok(mut input) = syn::parse2::<DeriveInput>(item.clone()) else {
        errors.add(TokenStream::new(), "`#[fanfare::data]` goes on a struct or an enum");
        return quote!(#errors #item);
    };
    if input.generics.params.is_empty() && types::mentions(&item, &format_ident!("Self")) {
        // A length such as `Self::DEPTH` is copied to places where `Self` is another type.
        input = syn::parse2(types::naming_self(item, &input.ident)).unwrap_or(input);
    }
    let model = model::Model::take(&mut input, &mut errors);
    let expansion = if errors.count() == 0 { emit::accepted(&input, &model) } else { emit::refused(&input) };
    quote!(#errors #expansion)
}
