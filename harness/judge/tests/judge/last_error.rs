//! The line that says why a process exited, in each of etcd's log formats.

use quorate_judge::causes::last_error;

const START: &str = r#"{"level":"info","ts":"2025-01-01T10:00:00Z","msg":"Running: ","args":["etcd"]}"#;
const INFO: &str = r#"{"level":"info","msg":"closing etcd server"}"#;
const ERROR: &str = r#"{"level":"error","msg":"failed to purge","error":"read-only file system"}"#;
const FATAL: &str = r#"{"level":"fatal","msg":"discovery failed","error":"walpb: crc mismatch","stacktrace":"go.etc"#;

#[test]
fn a_fatal_line_is_shortened_to_its_message_and_error() {
    let quote = |line| last_error(&[START, ERROR, line, INFO]).unwrap();
    assert_eq!(quote(FATAL), "discovery failed: walpb: crc mismatch");
    assert_eq!(quote("2025-01-01 10:00:00.000001 C | etcdserver/membership: no downgrade"), "no downgrade");
    assert_eq!(
        quote("2025-01-01T10:00:00Z\tfatal\tetcdmain/etcd.go:204\tdiscovery failed\t{\"error\": \"no \\\"a\\\"\"}"),
        r#"discovery failed: no "a""#
    );
    assert_eq!(
        quote(r#"{"level":"warn","msg":"failed to verify flags","error":"unknown log level"}"#),
        "failed to verify flags: unknown log level"
    );
}

#[test]
fn a_flag_error_is_found_above_its_usage_text() {
    for error in ["flag provided but not defined: -nonsense", r#"invalid value "x" for flag -name: parse error"#] {
        let mut lines = vec![error, "Usage:"];
        lines.extend(
            ["  --log-level 'info'", "    Only supports debug, info, warn, error, panic, or fatal."].repeat(99),
        );
        assert_eq!(last_error(&lines).unwrap(), error);
    }
}

#[test]
fn a_panic_is_quoted_with_the_error_that_was_logged_for_it() {
    let logged = r#"{"level":"panic","msg":"failed to open database","error":"invalid database"}"#;
    let stack = ["panic: failed to open database", "", "goroutine 1 [running]:", "go.etcd.io/errors.New()"];
    assert_eq!(last_error(&stack).unwrap(), "panic: failed to open database");
    assert_eq!(last_error(&[&[logged], &stack[..]].concat()).unwrap(), "failed to open database: invalid database");
}

#[test]
fn an_ordinary_error_counts_only_just_before_an_exit_that_nobody_asked_for() {
    assert_eq!(last_error(&[ERROR, INFO]).unwrap(), "failed to purge: read-only file system");
    assert_eq!(last_error(&["sh: etcd: not found"]).unwrap(), "sh: etcd: not found");
    assert_eq!(last_error(&[vec![ERROR], vec![INFO; 100]].concat()), None);
    assert_eq!(last_error(&[r#"{"level":"info","msg":"received signal; shutting down"}"#, ERROR]), None);
}

#[test]
fn the_error_of_an_earlier_process_is_not_quoted() {
    assert_eq!(last_error(&[START, FATAL, START, INFO]), None);
    assert_eq!(last_error(&[]), None);
}

#[test]
fn a_long_error_is_cut_between_words_so_that_no_half_of_a_password_is_left() {
    let start = format!("panic: {}", "é".repeat(285));
    assert_eq!(last_error(&[&format!("{start} hunter2-hunter2")]).unwrap(), format!("{start}..."));
    assert_eq!(last_error(&[&format!("{start} a=\"b c-hunter2\"")]).unwrap(), format!("{start} a=..."));
}
