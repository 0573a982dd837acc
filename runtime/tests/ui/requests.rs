struct NoSchema;

#[fanfare::interface]
trait Pricing {
    #[request(timeout = "1s")]
    fn arguments(&mut self) -> u8;
    #[request]
    fn borrowed(&mut self) -> &str;
    #[request]
    fn width(&mut self) -> usize;
    #[request]
    fn clash(&mut self, reply: u8) -> u8;
    fn misplaced(&mut self, #[request] symbol: &str);
    #[request]
    fn unknown(&mut self) -> NoSchema;
    #[request]
    fn price(&mut self, symbol: &str) -> f64;
}

#[fanfare::interface]
#[request]
trait Whole {
    fn price(&mut self);
}

fn in_a_sequence(pricing: &mut PricingSupplier) {
    _ = pricing.sequence().price("ACME");
}

fn main() {}
