#[fanfare::interface(name = "Prices")]
trait Quotes {
    #[event(priority = 40000)]
    fn urgent(&mut self);
    #[event(colour = "red")]
    fn unknown(&mut self);
    #[event(rename = "")]
    fn empty(&mut self);
    #[key]
    fn misplaced(&mut self);
    fn twice(&mut self, price: f64, #[fanfare(rename = "price")] size: u32);
}

#[fanfare::interface]
struct NotATrait;

#[fanfare::data]
trait NotAType {}

fn main() {}
