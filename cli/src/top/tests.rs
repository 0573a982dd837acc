//! What the screen shows, on a terminal in memory.

use fanfare::{Node, Pattern, StructuredConsumer, StructuredEvent, StructuredSupplier};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;

use super::model::Model;
use super::rows::{ConsumerRow, NodeRow, Overview, SubjectRow, SupplierRow, Traffic};
use super::view::{Action, View};

/// Draws `view`, and returns the lines of the terminal.
fn render(view: &mut View, width: u16, height: u16) -> Vec<String> {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| super::draw::draw(frame, view)).unwrap();
    let buffer = terminal.backend().buffer();
    let line = |y| (0..width).map(|x| buffer[(x, y)].symbol()).collect::<String>().trim_end().to_owned();
    (0..height).map(line).collect()
}

fn press(view: &mut View, key: KeyCode) -> Option<Action> {
    view.press(key.into())
}

fn subject(subject: &str, events: f64, holders: &[&str]) -> SubjectRow {
    let traffic = Traffic {
        events: Some(events),
        repairs: Some(0.0),
        holders: holders.iter().map(|name| (*name).to_owned()).collect(),
        history: [events as f32 / 2.0, events as f32].into(),
        ..Traffic::default()
    };
    let supplier =
        SupplierRow { name: "feed[41]".into(), traffic: traffic.clone(), ..SupplierRow::default() };
    SubjectRow { subject: subject.into(), traffic, consumers: 1, suppliers: vec![supplier] }
}

/// A supplier that is held back, a consumer that discards, and a node that does not answer.
fn troubled() -> Overview {
    let consumer = |name: &str, pattern, options: &str| ConsumerRow {
        name: name.into(),
        patterns: vec![Pattern::parse(pattern).unwrap()],
        options: options.into(),
        events: Some(250.0),
        capacity: 1000,
        ..ConsumerRow::default()
    };
    let mut risk = consumer("risk[7]/1", "orders", "size > 100");
    risk.stats.queued = 990;
    risk.lag = 1200;
    let mut chart = consumer("chart[9]/2", "market.*", "");
    chart.stats.discarded = 45_000;
    chart.stats.lost = 3;
    let node = |name: &str, address: &str| NodeRow {
        name: name.into(),
        address: address.into(),
        ..NodeRow::default()
    };
    Overview {
        subjects: vec![subject("orders", 250.0, &["risk[7]/1"]), subject("market.nyse", 2_500_000.0, &[])],
        consumers: vec![risk, chart],
        nodes: vec![
            NodeRow { datagrams: Some(80.0), repaired: Some(2.0), ..node("feed[41]", "10.0.0.1:40001") },
            NodeRow { is_silent: true, ..node("log[5]", "10.0.0.2:40002") },
        ],
    }
}

fn view_of(overview: Overview) -> View {
    let mut view = View::new("#");
    view.update(overview);
    view
}

/// The lines that are not empty, with single spaces.
fn words(screen: &[String]) -> Vec<String> {
    let squeeze = |line: &String| line.split_whitespace().collect::<Vec<_>>().join(" ");
    screen.iter().map(squeeze).filter(|line| !line.is_empty()).collect()
}

#[test]
fn a_terminal_of_80_by_24_shows_rates_queues_loss_and_who_holds_a_supplier_back() {
    assert_eq!(
        words(&render(&mut view_of(troubled()), 80, 24)),
        [
            "fanfare top # 2 nodes (1 silent) 2 subjects (1 held back) 2.50M events/s",
            "SUBJECT CONS EVENTS/S REPAIRS/S HELD BACK BY",
            "market.nyse 1 2.50M ▅█ 0",
            "orders 1 250 ▅█ 0 risk[7]/1",
            "CONSUMER PATTERNS EVENTS/S QUEUE LAG DISCARDED LOST",
            "chart[9]/2 market.* 250 0/1000 0 45.0k 3",
            "risk[7]/1 orders 250 990/1000 1200 0 0",
            "NODE ADDRESS DATAGRAMS/S REPAIRED/S REJECTED",
            "feed[41] 10.0.0.1:40001 80 2 0",
            "log[5] 10.0.0.2:40002 - - 0 no answer",
            "Enter open subject Tab next pane ↑↓ move s busiest first q quit",
        ]
    );
}

#[test]
fn an_opened_subject_shows_its_own_consumers_with_their_filters_its_schema_and_samples() {
    let mut view = view_of(troubled());
    press(&mut view, KeyCode::Down);
    assert_eq!(press(&mut view, KeyCode::Enter), Some(Action::StartSampling("orders".into())));
    view.set_schema(vec!["pub trait Orders {}".into()]);
    view.add_sample("12:00:00.000 order {}".into());
    assert_eq!(
        words(&render(&mut view, 80, 24))[..9],
        [
            "orders 1 supplier 1 consumer",
            "SUPPLIER EVENTS/S REPAIRS/S HELD BACK BY",
            "feed[41] 250 ▅█ 0 risk[7]/1",
            "CONSUMER EVENTS/S QUEUE LAG LOST FILTER",
            "risk[7]/1 250 990/1000 1200 0 size > 100",
            "SCHEMA",
            "pub trait Orders {}",
            "SAMPLES",
            "12:00:00.000 order {}",
        ]
    );
    assert_eq!(press(&mut view, KeyCode::Esc), Some(Action::StopSampling));
    assert!(render(&mut view, 80, 24)[0].starts_with("fanfare top"));
}

#[test]
fn the_cursor_scrolls_a_long_table_and_stays_on_its_subject_when_the_rows_change() {
    let many = |first| Overview {
        subjects: (first..1000).map(|n| subject(&format!("s{n:03}"), n.into(), &[])).collect(),
        ..troubled()
    };
    let mut view = view_of(many(0));
    for key in [KeyCode::End, KeyCode::Up] {
        press(&mut view, key);
        render(&mut view, 80, 24);
    }
    view.update(many(500));
    let lines = render(&mut view, 80, 24);
    assert!(
        ["s998", "-500 of 500", "no answer"].iter().all(|part| lines.concat().contains(part)),
        "{lines:#?}"
    );
    assert_eq!(press(&mut view, KeyCode::Enter), Some(Action::StartSampling("s998".into())));
    press(&mut view, KeyCode::Esc);
    press(&mut view, KeyCode::Char('s'));
    assert!(words(&render(&mut view, 80, 24))[2].starts_with("s999"));
}

/// Text that would clear a terminal, change the direction of writing, break the line and beep.
const HOSTILE: &str = "\u{1b}[2J\u{9b}\u{202e}\u{2067}\r\n\u{7}日本";

/// A view in which every name is long and hostile, and the numbers are as large as they can be.
fn hostile() -> View {
    let name = HOSTILE.repeat(40);
    let mut overview = troubled();
    overview.subjects = vec![subject(&name, f64::from(f32::MAX), &[&name, &name])];
    overview.subjects[0].suppliers[0].name.clone_from(&name);
    for row in &mut overview.consumers {
        row.name.clone_from(&name);
        row.options.clone_from(&name);
        row.lag = u64::MAX;
        row.capacity = u64::MAX;
        row.patterns = ["#", "\u{202e}\u{2067}"].map(|pattern| Pattern::parse(pattern).unwrap()).into();
    }
    overview.nodes[0].name.clone_from(&name);
    let mut view = view_of(overview);
    view.warn(name);
    view
}

/// Opens the selected subject, and gives it a hostile schema and sample.
fn open_hostile_subject(view: &mut View) {
    press(view, KeyCode::Enter);
    view.set_schema(vec![HOSTILE.into()]);
    view.add_sample(format!("{}{HOSTILE}", "\u{301}".repeat(5000)));
}

#[test]
fn names_from_the_network_stay_text_and_within_their_columns() {
    let mut view = hostile();
    let overview = render(&mut view, 200, 30);
    assert!(
        overview.iter().any(|line| line.starts_with(r"warning: \u{1b}[2J\u{9b}\u{202e}\u{2067}\r\n\u{7}"))
    );
    assert!(words(&render(&mut view, 80, 24))[5].ends_with("250 0/18.4E 18.4E 45.0k 3"));
    open_hostile_subject(&mut view);
    for line in overview.iter().chain(&render(&mut view, 200, 30)) {
        assert!(!line.contains(|c: char| c.is_control() || "\u{202e}\u{2067}".contains(c)), "{line:?}");
    }
}

#[test]
fn a_terminal_of_any_size_shows_the_pane_that_has_the_focus() {
    let sizes =
        [0, 1, 2, 7, 20, 44, 79].into_iter().flat_map(|width| (0..12).map(move |height| (width, height)));
    let mut opened = hostile();
    open_hostile_subject(&mut opened);
    let overview = ["SUBJECT", "CONSUMER", "NODE"].as_slice();
    let detail = ["SUPPLIER", "CONSUMER", "SCHEMA", "SAMPLES"].as_slice();
    for (mut view, titles) in [
        (hostile(), overview),
        (view_of(Overview { nodes: troubled().nodes, ..Overview::default() }), overview),
        (opened, detail),
    ] {
        for title in titles {
            for (width, height) in sizes.clone() {
                let is_shown = render(&mut view, width, height).iter().any(|line| line.starts_with(title));
                assert!(is_shown || width < 20 || height < 3, "{title} at {width}x{height}");
            }
            press(&mut view, KeyCode::End);
            press(&mut view, KeyCode::Tab);
        }
    }
}

#[test]
fn rates_come_from_the_clock_of_the_node_that_answers_and_a_silent_node_keeps_its_rows() {
    let node = Node::builder().domain(format!("top-{}", std::process::id())).open().unwrap();
    let _consumer: StructuredConsumer = node.consumer("a").passive().open().unwrap();
    let mut suppliers = [(); 2].map(|()| node.supplier("a").open::<StructuredSupplier>().unwrap());
    let directory = node.directory("#").unwrap();
    let mut model = Model::default();
    let survey = |seconds| {
        let mut survey = directory.survey(std::time::Duration::MAX);
        survey.nodes[0].uptime = std::time::Duration::from_secs(seconds);
        survey
    };
    assert_eq!(model.update(survey(10), Vec::new()).subjects[0].traffic.events, None);
    for supplier in &mut suppliers {
        for _ in 0..6 {
            supplier.send(&StructuredEvent::default()).unwrap();
        }
    }
    let overview = model.update(survey(14), directory.consumers());
    assert_eq!(
        (overview.subjects[0].traffic.events, &*overview.consumers[0].options),
        (Some(3.0), "(passive)")
    );

    let mut silent = survey(15);
    silent.nodes.clear();
    silent.silent = directory.nodes();
    let overview = model.update(silent.clone(), Vec::new());
    assert!(
        overview.nodes[0].is_silent && overview.nodes[0].name.ends_with(&format!("[{}]", std::process::id()))
    );
    assert_eq!(
        (overview.subjects[0].traffic.events, &overview.subjects[0].traffic.history),
        (None, &[0.0, 3.0, 0.0].into())
    );
    silent.silent.clear();
    assert!(model.update(silent, Vec::new()).subjects.is_empty());
}
