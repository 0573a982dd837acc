#[fanfare::interface]
trait Quotes {
    fn generic<T>(&mut self, value: &T);
    fn anonymous(&mut self, value: impl Copy);
    fn bounded(&mut self)
    where
        Self: Sized;
}

#[fanfare::interface]
trait Generic<T> {
    fn quote(&mut self, value: T);
}

fn main() {}
