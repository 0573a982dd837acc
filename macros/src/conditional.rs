//! Lets a helper attribute be under `cfg_attr`.
//!
//! A macro cannot evaluate a condition. So it emits the item twice, with the attribute and without, each under a `cfg`
//! and under the macro again. The compiler drops one of the two before it expands the other.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};

/// The attributes that the macros must read or copy.
const READ_ATTRIBUTES: &[&str] =
    &["key", "fanfare", "rkyv", "event", "request", "cfg", "cfg_attr", "deprecated"];

/// Both forms of `item` under the macro's `attribute`, if it has a condition that matters to the macro.
pub fn split(attribute: &TokenStream, item: &TokenStream) -> Option<TokenStream> {
    let condition = first_condition(item.clone())?;
    let [with, without] = [true, false].map(|holds| resolve(item.clone(), &condition.to_string(), holds));
    Some(quote!(#[cfg(#condition)] #attribute #with #[cfg(not(#condition))] #attribute #without))
}

/// What is in the brackets of `#[cfg_attr(condition, attributes…)]`.
struct Conditional {
    condition: TokenStream,
    attributes: Vec<Vec<TokenTree>>,
}

impl Conditional {
    fn parse(brackets: &Group) -> Option<Self> {
        let tokens: Vec<_> = brackets.stream().into_iter().collect();
        let [TokenTree::Ident(name), TokenTree::Group(arguments)] = &tokens[..] else { return None };
        if brackets.delimiter() != Delimiter::Bracket || name != "cfg_attr" {
            return None;
        }
        let arguments: Vec<_> = arguments.stream().into_iter().collect();
        let mut parts =
            arguments.split(|token| matches!(token, TokenTree::Punct(comma) if comma.as_char() == ','));
        let condition = parts.next()?.iter().cloned().collect();
        Some(Self {
            condition,
            attributes: parts.filter(|part| !part.is_empty()).map(<[_]>::to_vec).collect(),
        })
    }

    fn matters(&self) -> bool {
        self.attributes.iter().any(|attribute| READ_ATTRIBUTES.contains(&attribute[0].to_string().as_str()))
    }
}

fn first_condition(tokens: TokenStream) -> Option<TokenStream> {
    tokens.into_iter().find_map(|token| {
        let TokenTree::Group(group) = token else { return None };
        match Conditional::parse(&group) {
            Some(conditional) => conditional.matters().then_some(conditional.condition),
            None => first_condition(group.stream()),
        }
    })
}

/// `tokens` as they are if `condition` holds, or if it does not.
fn resolve(tokens: TokenStream, condition: &str, holds: bool) -> TokenStream {
    let mut resolved: Vec<TokenTree> = Vec::new();
    for token in tokens {
        let TokenTree::Group(group) = &token else {
            resolved.push(token);
            continue;
        };
        match Conditional::parse(group) {
            Some(found) if found.condition.to_string() == condition => {
                // These are the `#` before the brackets, and the `!` of an inner attribute.
                let is_inner = resolved.last().is_some_and(|mark| mark.to_string() == "!");
                let marks = resolved.split_off(resolved.len().saturating_sub(1 + usize::from(is_inner)));
                for attribute in found.attributes.iter().filter(|_| holds) {
                    resolved.extend(quote!(#(#marks)* [#(#attribute)*]));
                }
            }
            _ => {
                let mut copy = Group::new(group.delimiter(), resolve(group.stream(), condition, holds));
                copy.set_span(group.span());
                resolved.extend(copy.into_token_stream());
            }
        }
    }
    resolved.into_iter().collect()
}
