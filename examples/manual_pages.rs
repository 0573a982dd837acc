//! Makes a doctest of every Rust block in the README and under `docs/`. List each new page here.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../README.md",
    architecture: "../docs/architecture.md",
    configuration: "../docs/configuration.md",
    sending: "../docs/sending.md",
    delivery: "../docs/delivery.md",
    filters: "../docs/filters.md",
    guide: "../docs/guide.md",
    log: "../docs/log.md",
    monitoring: "../docs/monitoring.md",
    networks: "../docs/networks.md",
    relays: "../docs/relays.md",
    schemas: "../docs/schemas.md",
    services: "../docs/services.md",
    state: "../docs/state.md",
    structured: "../docs/structured.md",
    wire_format: "../docs/wire-format.md",
}
