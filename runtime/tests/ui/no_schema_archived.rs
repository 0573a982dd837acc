use fanfare::Archived;

struct Plain;

#[fanfare::interface]
trait Quotes {
    fn book(&mut self, book: &Archived<Plain>);
}

fn main() {}
