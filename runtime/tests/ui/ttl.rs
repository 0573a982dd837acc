#[fanfare::interface]
trait Quotes {
    #[event(ttl = "soon")]
    fn vague(&mut self);
    #[event(ttl = 250)]
    fn bare(&mut self);
    #[event(ttl = "0s")]
    fn zero(&mut self);
    #[event(ttl = "1s", ttl = "2s")]
    fn twice(&mut self);
}

fn main() {}
