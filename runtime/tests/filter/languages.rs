//! What each language means, and what it refuses.

use fanfare::{Fields, Filter, FilterError, IntoFilter, StructuredEvent, limits};

type Parser = fn(&str) -> Result<Filter, FilterError>;

/// The event that every text in this file is evaluated on.
fn event() -> StructuredEvent {
    let fields = r#"{"n": 7, "x": 2.5, "s": "it's", "yes": true, "nil": null, "big": 18446744073709551615, "and": 1,
        "odd name": 3, "both": "field", "book": {"venue": "NYSE", "bids": [9, 8.5]}, "pairs": [{"name": "k", "value": 4}]}"#;
    let event = StructuredEvent::new("SportsNews", "goal").with_name("e").with_priority(3).with_body([5, 6]);
    event
        .with_fields(serde_json::from_str::<Fields>(fields).unwrap())
        .with_header("both", "header")
        .with_header("h", 1)
}

/// Asserts that each of `texts`, which are separated by `;`, gives the `expected` result.
#[track_caller]
fn assert_results(parse: Parser, expected: bool, texts: &str) {
    for text in texts.split(';') {
        assert_eq!(parse(text).unwrap().matches(&event()), expected, "{text}");
    }
}

#[test]
fn selectors_that_match() {
    let texts = r#" ; n != 8; s > 'a'; s = 'it''s'; n IN (1, 7.0); x IN (2.5, 'a'); -n IN (-7); n NOT IN ('7'); 017 = 15;
        0b11 = 3; 1_000L = 1e3; 1.5f = 1.5d; 09.5 = 9.5; -7 / 2 = -3; 2 + 3 * 4 - 1 = 13; 10 - 3 - 2 = 5; book.venue = 'NYSE';
        book.bids[1] < book.bids[0]; book.bids.0 = 9; book.bids[2] IS NULL; nil IS NULL; "odd name" = 3; "and" = 1; h = 1;
        both = 'field'; big = 18446744073709551615; big <> 18446744073709551614; (n > 1) = yes; absent = 1 OR TRUE;
        NOT n = 'a'; n NOT BETWEEN absent AND 3; $type = 'goal' aNd $priority = 3; s LIKE '%t_s%'; book IS NOT NULL"#;
    assert_results(Filter::sql, true, texts);
}

#[test]
fn selectors_that_do_not_match() {
    let texts = "absent = 1; NOT (absent = 1); nil = nil; n <> 'a'; yes > FALSE; N = 7; n; NOT n; s + 1 = 1; n LIKE '7';
        n BETWEEN 8 AND x; s NOT BETWEEN 1 AND 2; book = book; 0.0 / 0 = 0.0 / 0; n.deeper = 7; nil NOT IN (1)";
    assert_results(Filter::sql, false, texts);
}

#[test]
fn constraints_that_match() {
    let texts = r" ; $n == 7; $s == 'it\'s'; $book.venue == NYSE; $both == 'header'; $.both == 'field'; $.0 == 7; $priority == 3;
        'ts' ~ $domain_name; 8.5 in $book.bids; not (1 in $book.bids); $book.bids._length == 2; $pairs(k) == 4; $book(venue) == 'NYSE';
        $yes + $yes == 2; not exist $b and not exist $nil; (exist $b and $b == 5) or $n > 3; $n > 3 or $b == 5; $event_type == goal;
        $.header.fixed_header.event_type.domain_name == SportsNews; $.remainder_of_body[1] == 6; 5 in $; 010 == 10;
        not FALSE == TRUE; $curtime.time > 122192928000000000";
    assert_results(Filter::etcl, true, texts);
}

#[test]
fn constraints_that_do_not_match() {
    let texts = "$b == 5 or $n > 3; not ($b == 5); $n != 'a'; not ($n == 'a'); $book._length > 0; 1 in $n; $n ~ $s; $n;
        not $n == 7; $.h == 1; $.filterable_data(h) == 1; $yes == true";
    assert_results(Filter::etcl, false, texts);
}

#[test]
fn a_refusal_gives_the_column_and_what_was_expected() {
    let sql: Parser = Filter::sql;
    let etcl: Parser = Filter::etcl;
    for (parse, text, column, cause) in [
        (sql, "é >", 4, "expected a value, and found the end"),
        (sql, "a = 1 b", 7, "expected an operator or the end, and found `b`"),
        (sql, "3 + 5", 1, "expected a condition, and this is a number"),
        (sql, "a AND 'x'", 7, "this is a string"),
        (sql, "'x' * 2 = 1", 1, "expected a number"),
        (sql, "a == 1", 3, "not `==`"),
        (sql, "a = NULL", 5, "IS NULL"),
        (sql, "a = 'x", 5, "never closed"),
        (sql, "(a = 1", 7, "expected `)`"),
        (sql, "a IN ()", 7, "expected a value"),
        (sql, "a IN (b)", 7, "a string in single quotes or a number"),
        (sql, "a LIKE 'x!' ESCAPE '!'", 8, "ends with its escape"),
        (sql, "a LIKE 'x' ESCAPE 'ab'", 19, "exactly one character"),
        (sql, "a = 08", 5, "not a number"),
        (sql, "a = 170141183460469231731687303715884105728", 5, "128 bits"),
        (sql, "1 > -9223372036854775809", 5, "beyond 64 bits"),
        (sql, "a = 1e999", 5, "too large"),
        (sql, "a = \u{1b}", 5, "\\u{1b}"),
        (etcl, "$a = 1", 4, "`==`"),
        (etcl, "1 < 2 < 3", 7, "expected an operator"),
        (etcl, "$a == 1 AND TRUE", 9, "found `AND`"),
        (etcl, "1 + 1", 1, "expected a condition"),
        (etcl, r"$a == '\n'", 8, "only escapes"),
        (etcl, "1 in 2", 6, "a path"),
        (etcl, "$.u._d == 2", 4, "`._d` is for CORBA"),
        (etcl, "$._type_id == a", 2, "_type_id"),
        (etcl, "$._repos_id == a", 2, "_repos_id"),
        (etcl, "default $.u", 1, "`default`"),
    ] {
        let refusal = parse(text).unwrap_err();
        assert!(refusal.column() == Some(column) && refusal.to_string().contains(cause), "{text}: {refusal}");
    }
}

#[test]
fn text_that_is_too_deep_or_too_large_is_refused() {
    for parse in [Filter::sql as Parser, Filter::etcl] {
        for prefix in ["(", "not ", "-", "- ("] {
            let refusal = parse(&(prefix.repeat(10_000) + "1")).unwrap_err().to_string();
            assert!(refusal.contains("deeper than the limit of 64") && refusal.len() < 200, "{refusal}");
        }
        let refusal = parse(&" ".repeat(limits::FILTER_BYTES + 1)).unwrap_err();
        assert_eq!(refusal.to_string(), "the filter has 65537 bytes, and the limit is 65536");
    }
}

#[test]
fn a_long_series_is_not_deep() {
    assert_results(
        Filter::sql,
        true,
        &format!("{}n = 7; {}0 = 15000", "n=0 OR ".repeat(9000), "1 + ".repeat(15_000)),
    );
    let any =
        (8..2000).chain([7]).map(|n| Filter::sql(&format!("n = {n}")).unwrap()).reduce(Filter::or).unwrap();
    assert!(any.into_filter().unwrap().matches(&event()));
}

#[test]
fn a_composition_that_is_too_deep_is_refused_where_it_is_set() {
    let leaf = Filter::sql("n = 7").unwrap();
    let deep = (0..10_000).fold(leaf.clone(), |filter, _| filter.or(leaf.clone()).and(leaf.clone()));
    assert!(deep.into_filter().unwrap_err().to_string().contains("limit of 64"));
}

#[test]
fn filters_of_any_kind_compose() {
    let types = |family, name| Filter::event_types([("Other", "*"), (family, name)]).unwrap();
    let absent = Filter::sql("absent = 1").unwrap();
    assert!(types("*News", "*").and(Filter::etcl("$n == 7").unwrap()).matches(&event()));
    assert!(!types("*News", "go").or(absent.clone()).matches(&event()));
    assert!(absent.not().matches(&event()));
}

#[test]
fn a_path_selects_a_part_of_the_fields() {
    let fields = event().into_fields();
    assert_eq!(fields.select("book.bids[1]"), Ok(Some(&8.5.into())));
    assert_eq!(fields.select("book.absent[1]"), Ok(None));
    assert_eq!(fields.select("book..").unwrap_err().column(), Some(6));
}
