use fanfare::{Archived, Meta};

#[fanfare::data]
struct Book(u8);

#[fanfare::interface]
trait Quotes {
    fn borrowed(&mut self, book: &Book);
    fn string(&mut self, symbol: &String);
    fn slice(&mut self, prices: &[f64]);
    fn mutable(&mut self, bytes: &mut [u8]);
    fn forever(&mut self, symbol: &'static str);
    fn nested(&mut self, symbol: Option<&str>);
    fn moved(&mut self, book: Archived<Book>);
    fn unnamed(&mut self, _: u8);
    fn gated(&mut self, #[cfg(all())] size: u8);
    fn keyed(&mut self, #[key] meta: &Meta);
}

fn main() {}
