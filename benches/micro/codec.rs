//! What one event costs on each side, with no sockets: `cargo bench -p fanfare-micro`.
//!
//! `dispatch` and `read_by_schema` include validation, as they do in a consumer.

mod port;

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use fanfare::__support::{Dispatch, Interface, Port, Wrapper};
use fanfare::{Archived, Meta, SendError, StructuredEvent};

use self::port::Overwriter;

/// The levels on each side of the book.
const DEPTH: u32 = 10;

#[fanfare::data]
struct Level {
    price: f64,
    size: u32,
    maker: String,
}

#[fanfare::data]
struct Book {
    venue: String,
    bids: Vec<Level>,
    asks: Vec<Level>,
}

#[fanfare::interface]
trait Quotes {
    fn quote(&mut self, symbol: &str, price: f64, size: u32);
    fn book(&mut self, book: &Archived<Book>);
}

type Marker = <QuotesSupplier as Wrapper>::Interface;

/// A handler that does nothing, in a way that the compiler cannot optimise away.
struct Sink;

impl Quotes for Sink {
    fn quote(&mut self, symbol: &str, price: f64, size: u32) {
        black_box((symbol, price, size));
    }

    fn book(&mut self, book: &Archived<Book>) {
        black_box(book);
    }
}

fn book() -> Book {
    let side = |tick: f64| {
        let level = |step| Level {
            price: 103.5 + tick * f64::from(step),
            size: 100 * step,
            maker: format!("market maker {step}"),
        };
        (1..=DEPTH).map(level).collect()
    };
    Book { venue: "NYSE".into(), bids: side(-0.25), asks: side(0.25) }
}

/// Measures each stage of the event that `send` sends.
fn typed(
    criterion: &mut Criterion,
    name: &str,
    send: impl Fn(&mut QuotesSupplier<Overwriter>) -> Result<(), SendError>,
) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(1));
    let mut supplier = <QuotesSupplier as Wrapper>::wrap(Overwriter::new());
    group.bench_function("encode", |bencher| bencher.iter(|| send(&mut supplier)));

    // A filter on the command line may have skipped `encode`.
    send(&mut supplier).expect("the port takes every event");
    let (method, bytes) = supplier.port().latest();
    let (schemas, meta) = (Marker::methods().expect("the schema is within the limits"), Meta::default());
    let schema = &schemas[usize::from(method)];
    group.bench_function("validate", |bencher| {
        let shared = fanfare::__support::Bytes::copy_of(bytes);
        bencher.iter(|| {
            Marker::check(black_box(method), black_box(shared.clone())).expect("the event is valid")
        });
    });
    group.bench_function("dispatch", |bencher| {
        bencher.iter(|| assert!(Marker::dispatch(&mut Sink, black_box(method), black_box(bytes), &meta)));
    });
    group.bench_function("read_by_schema", |bencher| {
        bencher.iter(|| schema.read_fields(black_box(bytes)).expect("the event is valid"));
    });
    group.finish();
}

fn structured(criterion: &mut Criterion) {
    let event = StructuredEvent::new("Quotes", "quote")
        .with_field("symbol", "ACME")
        .with_field("price", 103.5)
        .with_field("size", 200);
    let (mut port, mut group) = (Overwriter::new(), criterion.benchmark_group("structured_quote"));
    group.throughput(Throughput::Elements(1));
    group.bench_function("encode", |bencher| bencher.iter(|| port.send(0, black_box(&event))));
    group.finish();
}

fn main() {
    let (mut criterion, book) = (Criterion::default().configure_from_args(), book());
    typed(&mut criterion, "quote", |quotes| {
        quotes.quote(black_box("ACME"), black_box(103.5), black_box(200))
    });
    typed(&mut criterion, "book", |quotes| quotes.book(black_box(&book)));
    structured(&mut criterion);
    criterion.final_summary();
}
