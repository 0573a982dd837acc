#[fanfare::data]
struct Tick;

#[fanfare::data]
struct Clock {
    ticks: Vec<Tick>,
}

#[fanfare::interface]
trait Ticks {
    fn ticks(&mut self, ticks: Option<[(); 4]>);
    fn clock(&mut self, clock: Clock);
}

fn main() {}
