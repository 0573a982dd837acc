#[fanfare::data]
struct Borrowing<'a> {
    name: &'a str,
}

#[fanfare::data]
union Bits {
    int: u32,
}

#[fanfare::data]
enum Never {}

#[fanfare::data]
enum Status {
    NotFound = 404,
}

#[fanfare::data]
enum Keyed {
    Order(#[key] u64),
}

#[fanfare::data]
struct Renamed(#[fanfare(rename = "first")] u8);

#[fanfare::data]
struct Wrapped {
    #[rkyv(with = Skip)]
    cache: u8,
}

#[fanfare::data]
#[rkyv(attr(repr(align(64))))]
struct Aligned(u8);

fn main() {}
