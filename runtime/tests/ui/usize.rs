#[fanfare::data]
struct Book {
    depth: isize,
}

#[fanfare::interface]
trait Quotes {
    fn count(&mut self, count: usize);
    fn counts(&mut self, counts: Vec<usize>);
    fn book(&mut self, book: Book);
}

fn main() {}
