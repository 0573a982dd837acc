#[fanfare::data]
struct Folder {
    entries: Vec<Entry>,
}

#[fanfare::data]
struct Entry {
    folder: Option<Folder>,
}

fn main() {}
