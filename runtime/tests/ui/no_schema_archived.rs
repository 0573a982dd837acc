use fanfare::Archived;

struct Plain;

#[fanfare::interface]
trait Quotes {
    fn book(&mut self, book: &Archived<Plain>);
    fn books(&mut self, books: &[Archived<Plain>]);
}

fn main() {}
