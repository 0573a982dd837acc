//! What a filter costs for one typed event: `cargo bench -p fanfare-micro --bench filter`.

mod port;

use std::hint::black_box;

use criterion::Criterion;
use fanfare::__support::{BoundFilter, Interface, Wrapper};
use fanfare::Filter;

#[fanfare::interface]
trait Quotes {
    fn quote(&mut self, symbol: &str, price: f64, size: u32);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut quotes = <QuotesSupplier as Wrapper>::wrap(port::Overwriter::new());
    quotes.quote("ACME", 103.5, 200)?;
    let (methods, (_, bytes)) = (<QuotesSupplier as Wrapper>::Interface::methods()?, quotes.port().latest());
    let mut criterion = Criterion::default().configure_from_args();
    // Each filter matches the event, so that every term is evaluated.
    for (name, filter) in [
        ("two_terms", Filter::sql("symbol = 'ACME' AND price > 100")?),
        ("two_terms_etcl", Filter::etcl("$size >= 100 and $price < 200.5")?),
        ("in", Filter::sql("symbol IN ('A', 'AB', 'ACME', 'B', 'C', 'D', 'E', 'F')")?),
        ("like", Filter::sql("symbol LIKE 'A%M_'")?),
        ("arithmetic", Filter::sql("price * size > 10000")?),
    ] {
        let judge = BoundFilter::new(&filter, &methods[0]);
        criterion.bench_function(&format!("filter/{name}"), |bencher| {
            bencher.iter(|| assert!(judge.matches(black_box(bytes))))
        });
    }
    criterion.final_summary();
    Ok(())
}
