//! Prints schemas as Rust source that declares the same methods again.
//!
//! Every name comes from a peer. One that is not a plain identifier becomes one, with a `rename`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::Method;
use super::description::{Scalar, Style};
use super::shape::{Field, Kind, Record, Shape};

const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self Self static struct \
    super trait true try type typeof unsafe unsized use virtual where while yield";
/// What the source, or the macros, use beside the names that it declares.
const TAKEN: &str = "Archived Box Meta None Option Result Some Ok Err String Vec Sized Default Debug fanfare std core usize isize \
    bool char str u8 u16 u32 u64 u128 i8 i16 i32 i64 i128 f32 f64";

/// The identifiers of one scope.
#[derive(Default)]
struct Scope(BTreeSet<String>);

impl Scope {
    /// An identifier for `name`, such that each of `affixed`, with it for `@`, is new too.
    fn claim(&mut self, name: &str, affixed: &[&str]) -> String {
        let mut base: String =
            name.chars().map(|char| if char.is_ascii_alphanumeric() { char } else { '_' }).collect();
        if !base.starts_with(|char: char| char.is_ascii_alphabetic()) {
            base.insert(0, 'x');
        }
        let is_free = |ident: &String| {
            let reserved = KEYWORDS.split(' ').chain(TAKEN.split(' ')).any(|word| word == ident);
            !reserved && affixed.iter().all(|form| !self.0.contains(&folded(&form.replace('@', ident))))
        };
        let ident = [base.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{base}{number}")))
            .find(is_free)
            .unwrap_or(base);
        self.0.extend(affixed.iter().map(|form| folded(&form.replace('@', &ident))));
        ident
    }
}

fn camel(name: &str) -> String {
    let words = name.split(|char: char| !char.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let camel: String = words.map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    if camel.starts_with(|char: char| char.is_ascii_alphabetic()) { camel } else { format!("X{camel}") }
}

/// The macros turn `a_b` into `AB`, so names must differ by more than case and underscores.
fn folded(ident: &str) -> String {
    ident.replace('_', "").to_lowercase()
}

fn rename(attribute: &str, ident: &str, name: &str) -> String {
    if ident == name { String::new() } else { format!("#[{attribute}(rename = {name:?})] ") }
}

#[derive(Default)]
struct Printer {
    scope: Scope,
    /// The identifier of each type that is declared, by its name and its body.
    declared: BTreeMap<(String, String), String>,
    out: String,
}

/// The data types and the traits of `methods`. Of several versions of a method, the first is printed.
pub(crate) fn to_rust<'a>(methods: impl IntoIterator<Item = &'a Method>) -> String {
    let (mut printer, mut families) = (Printer::default(), BTreeMap::<_, Vec<&Method>>::new());
    for method in methods {
        let family = families.entry(method.family()).or_default();
        if family.iter().all(|known| known.name() != method.name()) {
            family.push(method);
        }
    }
    for (family, methods) in families {
        let ident =
            printer.scope.claim(&camel(family), &["@", "@Supplier", "@AsyncSupplier", "@Consumer", "@Event"]);
        let mut scope = Scope::default();
        let body: String = methods.iter().map(|method| printer.method(method, &mut scope)).collect();
        let renamed = if ident == family { String::new() } else { format!("(rename = {family:?})") };
        _ = write!(printer.out, "#[fanfare::interface{renamed}]\npub trait {ident} {{\n{body}}}\n\n");
    }
    printer.out.pop();
    printer.out
}

impl Printer {
    fn method(&mut self, method: &Method, scope: &mut Scope) -> String {
        let ident = scope.claim(method.name(), &["@"]);
        let mut attributes = vec![rename("event", &ident, method.name())];
        if method.priority() != 0 {
            attributes.push(format!("#[event(priority = {})]", method.priority()));
        }
        let mut names = Scope::default();
        let returned = method.reply().map_or(String::new(), |reply| {
            attributes.push("#[request]".into());
            names.claim("reply", &["@"]);
            format!(" -> {}", self.ty(reply))
        });
        let parameters: String = method
            .parameters()
            .fields
            .iter()
            .map(|field| format!(", {}", self.field(field, &mut names, None)))
            .collect();
        let lines = attributes.iter().filter(|attribute| !attribute.is_empty());
        let attributes = lines.fold(String::new(), |all, attribute| all + attribute.trim_end() + "\n    ");
        format!("    {attributes}fn {ident}(&mut self{parameters}){returned};\n")
    }

    /// A parameter, or with a `visibility` a field.
    fn field(&mut self, field: &Field, scope: &mut Scope, visibility: Option<&str>) -> String {
        let ty = match &field.shape.kind {
            Kind::String if visibility.is_none() => "&str".into(),
            Kind::List(item) if visibility.is_none() && item.is_byte() => "&[u8]".into(),
            _ => self.ty(&field.shape),
        };
        let (key, visibility) = (
            if field.key && visibility != Some("") { "#[key] " } else { "" },
            visibility.unwrap_or_default(),
        );
        if field.name.is_empty() {
            return format!("{key}{visibility}{ty}");
        }
        let ident = scope.claim(&field.name, &["@"]);
        format!("{key}{}{visibility}{ident}: {ty}", rename("fanfare", &ident, &field.name))
    }

    fn record(&mut self, record: &Record, visibility: &str) -> String {
        let mut scope = Scope::default();
        let fields: Vec<_> =
            record.fields.iter().map(|field| self.field(field, &mut scope, Some(visibility))).collect();
        match record.style {
            Style::Unit => String::new(),
            Style::Named if visibility.is_empty() => format!(" {{ {} }}", fields.join(", ")),
            Style::Named => format!(
                " {{\n{}}}",
                fields.iter().fold(String::new(), |all, field| all + "    " + field + ",\n")
            ),
            Style::Newtype | Style::Tuple => format!("({})", fields.join(", ")),
        }
    }

    fn ty(&mut self, shape: &Shape) -> String {
        match &shape.kind {
            Kind::Scalar(_) | Kind::String => shape.to_string(),
            Kind::Duration => "std::time::Duration".into(),
            Kind::Option(some) => format!("Option<{}>", self.ty(some)),
            Kind::Box(inner) => format!("Box<{}>", self.ty(inner)),
            Kind::List(item) => format!("Vec<{}>", self.ty(item)),
            Kind::Array(item, len) => format!("[{}; {len}]", self.ty(item)),
            Kind::Map(map) => {
                format!("std::collections::BTreeMap<{}, {}>", self.ty(&map.key), self.ty(&map.value))
            }
            Kind::Struct { name, record } if name.is_empty() && is_tuple(record) => {
                let fields: Vec<_> = record.fields.iter().map(|field| self.ty(&field.shape)).collect();
                format!("({}{})", fields.join(", "), if fields.len() == 1 { "," } else { "" })
            }
            Kind::Struct { name, record } => {
                let body = self.record(record, "pub ") + if record.style == Style::Named { "" } else { ";" };
                self.declare(shape, "struct", name, body)
            }
            Kind::Enum { name, variants } => match &variants[..] {
                [ok, err]
                    if [(ok, "Ok", 0), (err, "Err", 1)].iter().all(|(one, name, tag)| {
                        (&*one.name, one.tag, one.record.style) == (*name, *tag, Style::Newtype)
                    }) =>
                {
                    format!(
                        "Result<{}, {}>",
                        self.ty(&ok.record.fields[0].shape),
                        self.ty(&err.record.fields[0].shape)
                    )
                }
                _ => {
                    let (mut scope, mut body) = (Scope::default(), " {\n".to_owned());
                    let numbered =
                        variants.iter().zip(0..).any(|(variant, place)| usize::from(variant.tag) != place);
                    for variant in variants {
                        let (ident, fields) =
                            (scope.claim(&camel(&variant.name), &["@"]), self.record(&variant.record, ""));
                        let tag = if numbered { format!(" = {}", variant.tag) } else { String::new() };
                        _ = writeln!(
                            body,
                            "    {}{ident}{fields}{tag},",
                            rename("fanfare", &ident, &variant.name)
                        );
                    }
                    self.declare(
                        shape,
                        if numbered { "#[repr(u8)]\npub enum" } else { "enum" },
                        name,
                        body + "}",
                    )
                }
            },
        }
    }

    fn declare(&mut self, shape: &Shape, keyword: &str, name: &str, body: String) -> String {
        let key = (name.to_owned(), body);
        if let Some(ident) = self.declared.get(&key) {
            return ident.clone();
        }
        let ident = self.scope.claim(&camel(name), &["@", "Archived@", "@Resolver"]);
        let derives = if is_ordered(shape) {
            "Debug, Clone, PartialEq, Eq, PartialOrd, Ord"
        } else {
            "Debug, Clone, PartialEq"
        };
        let visibility = if keyword.contains("pub") { "" } else { "pub " };
        _ = write!(
            self.out,
            "#[fanfare::data]\n#[derive({derives})]\n{visibility}{keyword} {ident}{}\n\n",
            key.1
        );
        self.declared.insert(key, ident.clone());
        ident
    }
}

/// Whether Rust's own tuple has the same schema.
fn is_tuple(record: &Record) -> bool {
    matches!((record.style, record.fields.len()), (Style::Unit, _) | (Style::Tuple, 1..=12))
}

/// Whether it has no floats, and so can be the key of a map.
fn is_ordered(shape: &Shape) -> bool {
    let record = |record: &Record| record.fields.iter().all(|field| is_ordered(&field.shape));
    match &shape.kind {
        Kind::Scalar(scalar) => !matches!(scalar, Scalar::F32 | Scalar::F64),
        Kind::String | Kind::Duration => true,
        Kind::Option(inner) | Kind::Box(inner) | Kind::List(inner) | Kind::Array(inner, _) => {
            is_ordered(inner)
        }
        Kind::Map(map) => is_ordered(&map.key) && is_ordered(&map.value),
        Kind::Struct { record: fields, .. } => record(fields),
        Kind::Enum { variants, .. } => variants.iter().all(|variant| record(&variant.record)),
    }
}
