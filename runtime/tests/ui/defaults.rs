#[fanfare::data]
struct NoDefault(u8);

#[fanfare::data]
struct Book {
    #[fanfare(default)]
    venue: NoDefault,
}

#[fanfare::data]
struct Valued {
    #[fanfare(default = 100)]
    size: u32,
    #[fanfare(default, default)]
    twice: u32,
}

#[fanfare::data]
struct Unnamed(#[fanfare(default)] u8);

#[fanfare::data]
enum Side {
    #[fanfare(default)]
    Buy,
}

#[fanfare::data]
#[fanfare(default)]
struct Whole {
    size: u32,
}

#[fanfare::interface]
trait Quotes {
    fn meta(&mut self, #[fanfare(default)] meta: &fanfare::Meta);
    #[fanfare(default)]
    fn misplaced(&mut self);
    fn lacking(&mut self, #[fanfare(default)] venue: NoDefault);
}

fn main() {}
