//! The path by which generated code names the runtime.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};

/// As tokens, `::fanfare`, or the name that the user's `Cargo.toml` gives to that dependency.
pub struct Runtime;

impl ToTokens for Runtime {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let name = match crate_name("fanfare") {
            Ok(FoundCrate::Name(name)) => format_ident!("{name}"),
            // The runtime gives itself this name, and so does a build without Cargo.
            Ok(FoundCrate::Itself) | Err(_) => format_ident!("fanfare"),
        };
        tokens.extend(quote!(::#name));
    }
}
