#[fanfare::data]
struct Tree {
    children: Vec<Tree>,
}

#[fanfare::data]
enum List {
    End,
    More(Box<Self>),
}

fn main() {}
