//! Ordinary Rust that an interface may use: `cfg`, raw identifiers, visibility and awkward names.

use fanfare::__support::{Dispatch, Interface, Method, SchemaError, Wrapper};
use fanfare::{Meta, Value};

use crate::port::RecordingPort;

fn methods<S: Wrapper<Interface: Interface>>() -> Vec<Method> {
    S::Interface::methods().unwrap()
}

fn names<S: Wrapper<Interface: Interface>>() -> Vec<String> {
    methods::<S>().iter().map(|method| method.name().to_owned()).collect()
}

/// The fields of the last event that `supplier` sent.
fn last<S: Wrapper<Port = RecordingPort, Interface: Interface>>(supplier: &S) -> String {
    let (method, bytes) = supplier.port().0.last().unwrap();
    let fields = methods::<S>()[usize::from(*method)].read_fields(bytes).unwrap();
    let show = |(name, value): (&str, &Value)| format!("{name}={}", int(value));
    fields.iter().map(show).collect::<Vec<_>>().join(" ")
}

fn int(value: &Value) -> i128 {
    let Value::Int(int) = value else { panic!("{value:?} is no integer") };
    *int
}

#[test]
fn methods_that_cfg_removes_take_no_position() {
    #[fanfare::interface]
    trait Conditional {
        #[cfg(any())]
        fn absent(&mut self, text: &str, value: NoSuchType);
        #[cfg(any())]
        fn either(&mut self, old: u8);
        #[cfg(test)]
        fn either(&mut self, new: u16) {}
        fn plain(&mut self) {}
    }
    impl Conditional for () {}

    let mut conditional = <ConditionalSupplier>::wrap(RecordingPort::default());
    conditional.plain().unwrap();
    assert_eq!(names::<ConditionalSupplier>(), ["either", "plain"]);
    assert_eq!(conditional.port().0[0].0, 1);
    assert!(<ConditionalSupplier as Wrapper>::Interface::dispatch(&mut (), 1, &[], &Meta::default()));
}

#[test]
fn a_name_used_twice_under_cfg_is_refused_when_the_schema_is_built() {
    #[fanfare::interface]
    trait Twice {
        fn first(&mut self);
        #[cfg(test)]
        #[event(rename = "first")]
        fn second(&mut self);
    }
    let refused = <TwiceSupplier as Wrapper>::Interface::methods();
    assert_eq!(refused, Err(SchemaError::DuplicateName("first".into())));
}

#[test]
fn raw_identifiers_lose_their_prefix_in_the_schema() {
    #[fanfare::interface]
    trait r#Raw {
        fn r#type(&mut self, r#fn: u8);
        fn self_(&mut self);
    }
    let mut raw = <RawSupplier>::wrap(RecordingPort::default());
    raw.r#type(3).unwrap();
    assert_eq!(names::<RawSupplier>(), ["type", "self_"]);
    assert_eq!(last(&raw), "fn=3");
    assert_eq!(
        format!("{:?} {:?}", RawEvent::Type { r#fn: 3 }, RawEvent::EventSelf),
        "Type { fn: 3 } EventSelf"
    );
}

#[test]
fn an_event_may_have_the_name_of_a_control() {
    #[fanfare::interface]
    trait Valve {
        fn close(&mut self);
        fn flush(&mut self);
        fn asynchronous(&mut self);
    }
    let mut valve = <ValveSupplier>::wrap(RecordingPort::default());
    valve.asynchronous().unwrap();
    valve.flush().unwrap();
    valve.close().unwrap();
    assert_eq!(valve.port().0.iter().map(|event| event.0).collect::<Vec<_>>(), [2, 1, 0]);
}

#[test]
fn an_event_may_be_called_to_or_to_each() {
    #[fanfare::interface]
    trait Lift {
        fn to(&mut self, floor: u8);
        fn to_each(&mut self, floors: &[u8]);
    }
    let mut lift = <LiftSupplier>::wrap(RecordingPort::default());
    lift.to(3).unwrap();
    lift.to_each(&[1, 2]).unwrap();
    assert_eq!(lift.port().0.len(), 2);

    // The free functions still give the views. Only the supplier of a node has them, so this is only
    // compiled.
    let _ = |lift: &mut LiftSupplier| {
        fanfare::supplier::to(lift, "lift.north").to(3)?;
        fanfare::supplier::to_each(lift, ["lift.north", "lift.south"]).to_each(&[1, 2])
    };
}

#[test]
fn the_users_names_do_not_clash_with_generated_ones() {
    #[fanfare::data]
    struct P(u8);
    #[fanfare::data]
    struct H(u8);
    #[fanfare::data]
    struct Result(u8);
    #[fanfare::interface]
    trait Q {
        fn method(&mut self, bytes: P, handler: H, out: Result, meta: u8, port: u8, f: u8);
    }
    let mut q = <QSupplier>::wrap(RecordingPort::default());
    q.method(P(1), H(2), Result(3), 4, 5, 6).unwrap();
    assert_eq!(last(&q), "bytes=1 handler=2 out=3 meta=4 port=5 f=6");
}

#[test]
fn an_event_may_have_more_parameters_than_a_tuple() {
    #[fanfare::interface]
    #[rustfmt::skip]
    #[allow(clippy::too_many_arguments)]
    trait Wide {
        fn wide(
            &mut self, a: u8, b: u64, c: u8, d: u8, e: u8, f: u8, g: u8, h: u8, i: u8, j: u8, k: u8, l: u8,
            m: u8, n: u32,
        );
    }
    let mut wide = <WideSupplier>::wrap(RecordingPort::default());
    wide.wide(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14).unwrap();
    assert_eq!(last(&wide), "a=1 b=2 c=3 d=4 e=5 f=6 g=7 h=8 i=9 j=10 k=11 l=12 m=13 n=14");
}

#[test]
fn an_event_that_borrows_nothing_is_matched_by_its_variants_alone() {
    #[fanfare::interface]
    trait Ticks: Send {
        fn tick(&self, count: u8);
        fn last_tick(&self);
    }
    let count = |event: TicksEvent<'_>| match event {
        TicksEvent::Tick { count } => count,
        TicksEvent::LastTick => 0,
    };
    assert_eq!(count(TicksEvent::Tick { count: 3 }), 3);
}

#[test]
fn an_interface_can_come_from_a_declarative_macro_in_another_module() {
    macro_rules! declare {
        ($vis:vis $name:ident, $method:ident, $parameter:ident: $ty:ty) => {
            #[fanfare::interface(rename = "pinned")]
            $vis trait $name {
                #[event(rename = "on-wire", priority = -super::URGENT)]
                fn $method(&mut self, #[fanfare(rename = "n")] $parameter: $ty, other: u8);
            }
        };
    }
    mod outer {
        const URGENT: i16 = 9;
        pub mod inner {
            declare!(pub(crate) Made, go, count: u32);
        }
    }
    let mut made = <outer::inner::MadeSupplier>::wrap(RecordingPort::default());
    made.go(1, 2).unwrap();
    let method = &methods::<outer::inner::MadeSupplier>()[0];
    assert_eq!((method.family(), method.name(), method.priority()), ("pinned", "on-wire", -9));
    assert_eq!(last(&made), "n=1 other=2");
}
