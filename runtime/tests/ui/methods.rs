#[fanfare::interface]
trait Quotes {
    const LIMIT: u8;
    fn no_receiver(price: f64);
    fn consuming(self: Box<Self>);
    async fn asynchronous(&mut self);
    unsafe fn dangerous(&mut self);
    fn top_10(&mut self);
    fn top10(&mut self);
}

fn main() {}
