#[fanfare::interface]
trait Quotes {
    fn price(&mut self, symbol: &str) -> f64;
    fn quote(&mut self, price: f64);
}

fn the_rest_is_still_generated(quotes: &mut QuotesSupplier, _: QuotesConsumer) {
    quotes.quote(1.0).unwrap();
}

fn main() {}
