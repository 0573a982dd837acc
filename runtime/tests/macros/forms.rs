//! Every form of parameter, from the supplier's call to the handler and the event enum.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use fanfare::__support::{Bytes, Validated};
use fanfare::__support::{Dispatch, Interface, Wrapper};
use fanfare::{Archived, Meta};

use crate::port::RecordingPort;

#[fanfare::data]
#[derive(Debug, Clone, PartialEq)]
struct Book {
    venue: String,
    bids: Vec<f64>,
}

#[fanfare::data]
#[derive(Debug, PartialEq)]
enum Reason {
    News,
    Limit { percent: f32 },
}

#[fanfare::data]
struct Secret(u8);

type Price = f64;

#[fanfare::interface]
trait Quotes {
    fn quote(&mut self, #[key] symbol: &str, price: f64, size: u32);
    fn book(&mut self, book: &Archived<Book>);
    #[event(priority = 100)]
    fn halted(&mut self, symbol: &str, meta: &Meta, reason: Reason);
    fn levels(&mut self, prices: &[Archived<f64>], raw: &[u8]);
    fn inferred(&mut self, price: Price, sizes: Vec<u16>, limit: Option<i8>) {}
    fn secret(&mut self, secret: Secret, open: bool) {}
}

type Marker = <QuotesSupplier as Wrapper>::Interface;

#[derive(Default)]
struct Log(Vec<String>);

impl Quotes for Log {
    fn quote(&mut self, symbol: &str, price: f64, size: u32) {
        self.0.push(format!("{symbol} {price} {size}"));
    }

    fn book(&mut self, book: &Archived<Book>) {
        self.0.push(format!("{} {}", book.venue, book.bids[1]));
    }

    fn halted(&mut self, symbol: &str, _: &Meta, reason: Reason) {
        self.0.push(format!("{symbol} {reason:?}"));
    }

    fn levels(&mut self, prices: &[Archived<f64>], raw: &[u8]) {
        self.0.push(format!("{prices:?} {raw:?}"));
    }
}

fn supplier() -> QuotesSupplier<RecordingPort> {
    <QuotesSupplier>::wrap(RecordingPort::default())
}

fn book() -> Book {
    Book { venue: "a venue with a long name".into(), bids: vec![1.5, 2.5] }
}

fn event(method: u16, bytes: &[u8]) -> QuotesEvent<'_> {
    let validated = Marker::check(method, Bytes::copy_of(bytes)).unwrap();
    Marker::event(method, Box::leak(Box::new(validated)), Box::leak(Box::default()))
}

fn printed(quotes: QuotesSupplier<RecordingPort>) -> Vec<String> {
    quotes.into_port().0.iter().map(|(method, bytes)| format!("{:?}", event(*method, bytes))).collect()
}

#[test]
fn every_form_reaches_the_handler() {
    let mut quotes = supplier();
    quotes.quote("ACME", 103.5, 200).unwrap();
    quotes.book(&book()).unwrap();
    quotes.halted("ACME", Reason::News).unwrap();
    let kept = Reason::Limit { percent: 7.0 };
    quotes.halted("ACME", &kept).unwrap();
    quotes.levels(&[1.0, 2.0], b"ab").unwrap();

    let mut log = Log::default();
    for (method, bytes) in &quotes.port().0 {
        assert!(Marker::dispatch(&mut log as &mut dyn Quotes, *method, bytes, &Meta::default()));
    }
    let expected = [
        "ACME 103.5 200",
        "a venue with a long name 2.5",
        "ACME News",
        "ACME Limit { percent: 7.0 }",
        "[1.0, 2.0] [97, 98]",
    ];
    assert_eq!(log.0, expected);
    assert_eq!(kept, Reason::Limit { percent: 7.0 });
}

#[test]
fn borrowed_parameters_point_into_the_buffer() {
    let mut quotes = supplier();
    quotes.levels(&[1.0], b"abc").unwrap();
    let (method, bytes) = &quotes.port().0[0];
    let (bytes, meta) = (Bytes::copy_of(bytes), Meta::default());
    let validated = Marker::check(*method, bytes.clone()).unwrap();
    let QuotesEvent::Levels { prices, raw } = Marker::event(*method, &validated, &meta) else {
        panic!("another event")
    };
    assert!(bytes.as_ptr_range().contains(&raw.as_ptr()));
    assert!(bytes.as_ptr_range().contains(&prices.as_ptr().cast()));
}

#[test]
fn literals_infer_the_type_of_an_owned_parameter() {
    let mut quotes = supplier();
    quotes.inferred(1.5, vec![1, 2], Some(-3)).unwrap();
    quotes.inferred(0.0, Vec::new(), None).unwrap();
    let expected = [
        "Inferred { price: 1.5, sizes: [1, 2], limit: Some(-3) }",
        "Inferred { price: 0.0, sizes: [], limit: None }",
    ];
    assert_eq!(printed(quotes), expected);
}

#[test]
fn an_event_prints_even_if_a_parameter_cannot() {
    let mut quotes = supplier();
    quotes.secret(Secret(7), true).unwrap();
    assert_eq!(printed(quotes), ["Secret { secret: _, open: true }"]);
}

#[test]
fn an_async_send_is_a_send_future_and_writes_the_same_bytes() {
    fn finish<T>(future: impl Future<Output = T> + Send) -> Poll<T> {
        pin!(future).poll(&mut Context::from_waker(Waker::noop()))
    }
    let mut quotes = supplier();
    quotes.halted("ACME", Reason::News).unwrap();
    assert_eq!(finish(quotes.asynchronous().halted("ACME", Reason::News)), Poll::Ready(Ok(())));
    let sent = quotes.into_port().0;
    assert_eq!((sent[0].0, &*sent[0].1), (sent[1].0, &*sent[1].1));
}

#[test]
fn invalid_bytes_and_unknown_methods_never_reach_the_handler() {
    let mut quotes = supplier();
    quotes.quote("ACME", 1.0, 1).unwrap();
    let (method, good) = quotes.into_port().0.remove(0);
    let mut not_utf8 = good.clone();
    not_utf8[1] = 0xc0;

    let mut log = Log::default();
    for (method, bytes) in [(method, &*not_utf8), (method, &good[8..]), (method, &[]), (99, &good)] {
        assert!(!Marker::dispatch(&mut log, method, bytes, &Meta::default()));
        assert!(Marker::check(method, Bytes::copy_of(bytes)).is_none());
    }
    assert!(log.0.is_empty());
}

#[test]
#[should_panic(expected = "validated as another type")]
fn validated_bytes_cannot_be_viewed_as_another_type() {
    Validated::new::<u8>(Bytes::copy_of(&[7])).unwrap().access::<bool>();
}

#[test]
fn a_buffer_is_not_written_again_while_validated_bytes_lie_in_it() {
    let mut pool = fanfare_multicast::buffer::Pool::default();
    let validated = Validated::new::<bool>(pool.copy(&[1])).unwrap();
    drop(pool.copy(&[7]));
    assert_eq!(u8::from(*validated.access::<bool>()), 1);
}

#[test]
fn a_handler_can_be_called_directly_with_an_archive() {
    let mut log = Log::default();
    log.book(&fanfare::archive(&book()));
    assert_eq!(log.0, ["a venue with a long name 2.5"]);
}

#[test]
fn a_schema_has_the_names_priority_and_keys_of_its_method() {
    let methods = Marker::methods().unwrap();
    let (quote, halted) = (&methods[0], &methods[2]);
    assert_eq!((quote.family(), quote.name(), quote.priority()), ("Quotes", "quote", 0));
    assert_eq!(quote.keys(), ["symbol"]);
    assert_eq!((halted.name(), halted.priority(), halted.keys().len()), ("halted", 100, 0));
}
