struct Plain;

#[fanfare::data]
struct Book {
    plain: Plain,
}

#[fanfare::data]
enum Reason {
    Other(Option<Plain>),
}

#[fanfare::interface]
trait Quotes {
    fn book(&mut self, book: &fanfare::Archived<Book>, reason: Reason);
}

fn main() {}
