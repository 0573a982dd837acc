//! A filter gives one answer on a typed event and on the structured event that it reads as.

use fanfare::__support::{BoundFilter, Interface, Method, Wrapper};
use fanfare::{Archived, Filter, StructuredEvent, Value};
use fastrand::Rng;

use crate::port::Recorder;
use crate::random::{Everything, everything, mutate, text};

#[fanfare::interface]
trait Twin {
    #[allow(clippy::too_many_arguments)]
    fn twin(
        &mut self,
        s: &str,
        x: f64,
        narrow: f32,
        n: i16,
        maybe: Option<u64>,
        pair: (bool, String),
        all: &Archived<Everything>,
    );
}

fn method() -> Method {
    <TwinSupplier as Wrapper>::Interface::methods().unwrap().remove(0)
}

fn sent(rng: &mut Rng) -> Vec<u8> {
    let mut supplier = <TwinSupplier>::wrap(Recorder::default());
    let x = rng.choice([f64::NAN, 0.1, -0.0, 3.0, 1e300]).unwrap();
    let narrow = rng.choice([0.1, 3.0, 16_777_216.0, f32::INFINITY]).unwrap();
    let (maybe, pair) = (rng.bool().then(|| rng.u64(..)), (rng.bool(), text(rng)));
    supplier.twin(&text(rng), x, narrow, rng.i16(-4..4), maybe, pair, &everything(rng)).unwrap();
    supplier.into_port().0.remove(0).1.to_vec()
}

/// A path into `value` that both languages can spell, and what is there.
fn descend<'a>(rng: &mut Rng, mut value: &'a Value) -> (String, &'a Value) {
    let mut path = String::new();
    while path.is_empty() || rng.u8(..12) > 0 {
        match value {
            Value::Map(map) if !map.is_empty() => {
                let at = rng.usize(..map.len());
                let (name, inner) = map.iter().nth(at).unwrap();
                let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
                    && name.chars().all(|c| c.is_ascii_alphanumeric());
                path += &if is_word && (path.is_empty() || rng.bool()) {
                    format!(".{name}")
                } else {
                    format!(".{at}")
                };
                value = inner;
            }
            Value::List(list) if !list.is_empty() => {
                let at = rng.usize(..list.len());
                (path, value) = (format!("{path}[{at}]"), &list[at]);
            }
            _ => break,
        }
    }
    // Some paths go on where there may be nothing.
    (path[1..].to_owned() + rng.choice(["", "", "", "", "", "", "[1]", ".0", ".name"]).unwrap(), value)
}

fn condition(rng: &mut Rng, fields: &Value, sql: bool, depth: u8) -> String {
    if depth > 0 && rng.bool() {
        let (one, other) = (condition(rng, fields, sql, depth - 1), condition(rng, fields, sql, depth - 1));
        return format!("({one}) {} ({other})", rng.choice(["and", "or", "and not", "or not"]).unwrap());
    }
    // Half are on the few fixed fields, which have a path of their own through the engine.
    let fixed = fields.as_map().unwrap().iter().take(6).map(|(name, value)| (name, value.clone())).collect();
    let fixed = Value::Map(fixed);
    let within = if rng.bool() { &fixed } else { fields };
    let (path, value) = descend(rng, within);
    let literal = match value {
        _ if rng.u8(..4) == 0 => {
            rng.choice(["0", "3", "0.1", "16777217", "''", "'M'", "TRUE"]).unwrap().to_owned()
        }
        Value::Int(int) => (*int).clamp(i64::MIN.into(), u64::MAX.into()).to_string(),
        Value::Float(float) if float.is_finite() => format!("{float:e}"),
        Value::String(text) => format!("'{}'", text.replace(['\'', '\\'], "")),
        _ => "FALSE".to_owned(),
    };
    let order = rng.choice(["<", "<=", ">", ">=", "!=", if sql { "=" } else { "==" }]).unwrap();
    match (sql, rng.u8(..8)) {
        (true, 0) => format!("{path} IS NULL"),
        (true, 1) => format!("{path} IN (3, 0.1, 'High')"),
        (true, 2) => format!("{path} LIKE '%a_%'"),
        (true, 3) => format!("{path} * 2 BETWEEN -1 AND {path}"),
        (true, 4) => format!("{path} BETWEEN {literal} AND 3"),
        (true, _) => format!("{path} {order} {literal}"),
        (false, 0) => format!("exist $.{path}"),
        (false, 1) => format!("$.{path}._length {order} 2"),
        (false, 2) => format!("{literal} in ${path}"),
        (false, 3) => format!("${path}(name) ~ $s"),
        (false, _) => format!("${path} {order} {literal}"),
    }
}

fn filter(rng: &mut Rng, fields: &Value) -> Filter {
    let mut text = |sql| condition(rng, fields, sql, 2);
    let (sql, etcl) = (Filter::sql(&text(true)).unwrap(), Filter::etcl(&text(false)).unwrap());
    rng.choice([sql.clone(), etcl.clone(), etcl.clone().or(sql.clone()), sql.not().and(etcl)]).unwrap()
}

#[test]
fn a_filter_cannot_tell_a_typed_event_from_its_structured_twin() {
    let (method, mut matched) = (method(), 0);
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let bytes = sent(rng);
        let twin = StructuredEvent::new("Twin", "twin").with_fields(method.read_fields(&bytes).unwrap());
        let fields = Value::Map(twin.fields().clone());
        for filter in (0..40).map(|_| filter(rng, &fields)) {
            let typed = BoundFilter::new(&filter, &method).matches(&bytes);
            assert_eq!(typed, filter.matches(&twin), "seed {seed}: {filter} on {twin:?}");
            matched += usize::from(typed);
        }
    }
    assert!((1500..6500).contains(&matched), "{matched} of 8000 matched");
}

#[test]
fn damaged_bytes_are_judged_without_a_panic_and_like_their_twin_if_they_have_one() {
    let method = method();
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = sent(rng);
        let fields = Value::Map(method.read_fields(&bytes).unwrap());
        for filter in (0..10).map(|_| filter(rng, &fields)).collect::<Vec<_>>() {
            mutate(rng, &mut bytes);
            let typed = BoundFilter::new(&filter, &method).matches(&bytes);
            // Damage can repeat a key of a map, of which the twin keeps one.
            if let Some(fields) =
                method.read_fields(&bytes).ok().filter(|_| !filter.to_string().contains("all"))
            {
                assert_eq!(
                    typed,
                    filter.matches(&StructuredEvent::default().with_fields(fields)),
                    "seed {seed}: {filter}"
                );
            }
        }
    }
}
