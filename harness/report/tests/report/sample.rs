//! Rows and histories to render. They are made up, in the shape of real runs.

use quorate_judge::history::*;
use quorate_judge::{Cause, Check, Judgement, Latency, Recovery, Verdict};
use quorate_report::{Report, Row, write_report, write_timeline};
use std::fs;
use std::path::{Path, PathBuf};

/// Text that tries to break out of an element, an attribute, a script, a comment and CDATA, and has terminal escapes.
pub const HOSTILE: &str = "</script><img src=x onerror=alert(1)>\"'&amp;<!--]]>\x1b[2J\x07\0\r\u{9b}\u{202e}\u{ffff}";
/// The part of `HOSTILE` that has no control characters, and so is displayed unchanged.
pub const MARKUP: &str = "</script><img src=x onerror=alert(1)>\"'&amp;<!--]]>";

pub fn row(name: &str, verdict: Verdict) -> Row {
    Row {
        name: name.into(),
        case: None,
        repeat: None,
        tries: None,
        lab: "containers".into(),
        target: None,
        trial: None,
        explored: None,
        source: None,
        tags: vec!["smoke".into()],
        seed: 4127,
        seconds: 6.1,
        again: format!("quorate run {name} --seed 4127"),
        evidence: name.into(),
        images: [("etcd".into(), "quay.io/coreos/etcd:v3.5.16".into())].into(),
        judgement: Judgement {
            tested_less: false,
            verdict,
            reason: matches!(verdict, Verdict::Inconclusive | Verdict::Skipped).then(|| "the lab has no IPv6".into()),
            measures: [("failover".into(), 1.24), ("write-outage".into(), 1.21)].into(),
            not_recovered: Default::default(),
            checks: vec![check("linearizable", verdict, "every call fits one order")],
            recoveries: Vec::new(),
            causes: Vec::new(),
            slow_host: Vec::new(),
            also_inconclusive: false,
            soak: None,
        },
    }
}

pub fn check(name: &str, verdict: Verdict, summary: &str) -> Check {
    Check {
        name: name.into(),
        verdict,
        code: None,
        measure: None,
        summary: summary.into(),
        counterexample: Vec::new(),
        step: None,
        location: None,
        at: None,
        known_bug: None,
    }
}

pub fn report(scenarios: Vec<Row>) -> Report {
    Report { scenarios, ..Report::new(4127, "2026-03-01T09:30:00Z".into()) }
}

/// An expectation that failed, with a known cause.
pub fn failure() -> Row {
    let mut row = Row {
        lab: "kind".into(),
        seconds: 41.0,
        again: "quorate run my-corefile.yaml --seed 4127".into(),
        ..row("dns/my-corefile", Verdict::Fail)
    };
    let failed = check("healthy-members", Verdict::Fail, "expected 3 healthy members within 30s; saw 2");
    row.judgement.checks = vec![
        Check { step: Some(3), location: Some("my-corefile.yaml:9".into()), at: Some(19.0), ..failed },
        check("linearizable", Verdict::Pass, "every call fits one order"),
    ];
    row.judgement.causes = vec![Cause {
        name: "peer-tls-no-reverse-dns".into(),
        evidence: "etcd-0 rejected etcd-2 (10.244.131.5): its certificate has only wildcard names, and that address has no PTR \
                   record. The Corefile's `kubernetes` block does not list `in-addr.arpa`."
            .into(),
        fix: "kubernetes cluster.local in-addr.arpa ip6.arpa { ... }".into(),
        checks: vec!["healthy-members".into()],
    }];
    let latency = |p50| Some(Latency { calls: 1200, p50, p90: p50 * 2.0, p99: p50 * 4.0 });
    row.judgement.recoveries = vec![Recovery {
        fault: 0,
        kind: "kill".into(),
        members: vec!["etcd-2".into()],
        injected: 4.0,
        healed: Some(9.0),
        phases: [("new-leader".into(), 1.2), ("write-outage".into(), 1.21), ("read-outage".into(), 1.2)].into(),
        not_recovered: Default::default(),
        before: latency(0.002),
        during: latency(0.003),
        after: None,
    }];
    row
}

/// The failure, with `text` in every field that a user or the system under test can fill.
pub fn failure_with_text(text: &str) -> Row {
    let text = || text.to_owned();
    let mut row = failure();
    row.name = text();
    row.lab = text();
    row.again = text();
    row.case = Some(text());
    row.target = Some(text());
    row.source = Some(text());
    row.tags = vec![text()];
    row.images = [(text(), text())].into();
    row.repeat = Some(1);
    let judgement = &mut row.judgement;
    judgement.reason = Some(text() + ".");
    judgement.measures = [(text(), 1.0)].into();
    judgement.not_recovered = [(text() + "!", 2.0)].into();
    judgement.checks[0] = Check {
        name: text(),
        summary: text(),
        counterexample: vec![text()],
        location: Some(text()),
        measure: None,
        ..judgement.checks[0].clone()
    };
    judgement.causes = vec![Cause { name: text(), evidence: text(), fix: text(), checks: vec![text()] }];
    let recovery = judgement.recoveries[0].clone();
    judgement.recoveries[0] =
        Recovery { kind: text(), members: vec![text()], phases: [(text(), 1.0)].into(), ..recovery };
    row
}

/// The report, with a write outage that never ends in one of its rows.
pub fn with_unfinished_outage(mut report: Report, row: usize) -> Report {
    let judgement = &mut report.scenarios[row].judgement;
    judgement.measures.remove("write-outage");
    judgement.not_recovered.insert("write-outage".into(), 39.8);
    report
}

pub fn at(seconds: f64, event: Event) -> Record {
    Record { at: (seconds * 1e6).round() as Micros, event }
}

pub fn status(member: u64, leader: u64, term: u64) -> Event {
    let status =
        MemberStatus { cluster: 0xc1, id: member, leader, term, version: "3.5.16".into(), ..MemberStatus::default() };
    Event::Status { member: format!("etcd-{}", member - 1), status: Some(status.into()) }
}

pub fn log(source: &str, file: &str, line: &str) -> Event {
    Event::Log { source: source.into(), role: Role::Member, file: file.into(), line: line.into() }
}

pub fn invoke(call: u64, member: &str) -> Event {
    let request = Request::Op(Op::Put {
        key: format!("/quorate/{}", call % 64).into(),
        value: call.to_string().into(),
        lease: 0,
    });
    Event::Invoke { call, client: (call % 64) as u32, member: member.into(), request }
}

/// The 20-second history of `failure`: etcd-2 leads, is killed at 4 s, and never rejoins. `marker` appears in a log
/// line, an error, a step, and an event of each kind.
pub fn history(calls: u64, marker: &str) -> History {
    let mut records = vec![at(0.5, Event::WorkloadStarted), at(19.5, Event::WorkloadStopped)];
    let steps = [
        (0.5, 4.0, "wait: 3.5s"),
        (4.0, 4.1, "kill: leader"),
        (4.1, 9.0, "expect: {quorum: true}"),
        (9.0, 19.0, "expect: {healthy-members: 3}"),
    ];
    for (step, (from, to, text)) in steps.into_iter().enumerate() {
        let failed = StepOutcome::Failed {
            check: "healthy-members".into(),
            expected: "3 healthy members".into(),
            saw: format!("2 ({marker})"),
            timed: true,
        };
        records.push(at(
            from,
            Event::StepStarted { step, text: text.into(), location: format!("my-corefile.yaml:{}", step + 6) },
        ));
        records.push(at(to, Event::StepEnded { step, outcome: if step == 3 { failed } else { StepOutcome::Done } }));
    }
    records.extend([
        at(4.0, Event::FaultInjected { fault: 0, step: 1, kind: "kill".into(), members: vec!["etcd-2".into()] }),
        at(4.1, Event::FaultProof { fault: 0, effective: true, evidence: "its container exited".into() }),
        at(9.0, Event::FaultHealed { fault: 0 }),
        at(4.04, Event::Status { member: "etcd-2".into(), status: None }),
        at(10.0, status(3, 0, 2)),
        at(19.0, status(3, 0, 2)),
        at(0.0, Event::Node { name: "worker".into(), ready: true, cordoned: false }),
        at(9.2, Event::KubeEvent { object: "pod/etcd-2".into(), reason: "Started".into(), message: marker.into() }),
        at(
            12.0,
            Event::Tls(Box::new(TlsProbe {
                member: "etcd-0".into(),
                port: "peer".into(),
                identity: "etcd-2".into(),
                refusal: Some(marker.into()),
            })),
        ),
        at(18.9, log("etcd-0", "logs/etcd-0.log", marker)),
    ]);
    records.extend((1..=3).map(|member| at(0.2, status(member, 3, 2))));
    records.extend((1..=2).flat_map(|member| {
        [at(5.0, status(member, 0, 3)), at(5.2, status(member, 1, 3)), at(19.2, status(member, 1, 3))]
    }));
    for (seconds, name, state) in [
        (0.0, "etcd-0", "Ready"),
        (0.0, "etcd-2", "Ready"),
        (4.0, "etcd-2", "Gone"),
        (8.0, "etcd-2", "Pending"),
        (9.2, "etcd-2", "Running"),
    ] {
        records.push(at(
            seconds,
            Event::Pod(Box::new(Pod {
                name: name.into(),
                role: Role::Member,
                node: Some("worker".into()),
                address: None,
                state: state.parse().unwrap(),
                restarts: 0,
                reason: None,
                persistent: true,
            })),
        ));
    }
    for second in 0..20 {
        let (code, answers) = if second < 9 { ("NOERROR", vec![marker.into()]) } else { ("NXDOMAIN", Vec::new()) };
        let probe = DnsProbe {
            name: "10.244.131.5".into(),
            kind: "PTR".into(),
            member: Some("etcd-2".into()),
            code: code.into(),
            answers,
        };
        records.push(at(f64::from(second) + 0.4, Event::Dns(Box::new(probe))));
        records.push(at(f64::from(second) + 0.3, log("etcd-1", "logs/etcd 1#.log", &format!("heartbeat {second}."))));
    }
    for call in 0..calls {
        let from = 0.5 + 19.0 * call as f64 / calls as f64;
        let noise = (call.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as f64 / 1024.0;
        let (took, outcome) = match from {
            4.0.. if call % 3 == 2 && from < 10.0 => (0.001, Outcome::NotSent { error: marker.into() }),
            4.0..5.2 => (1.0, Outcome::Unknown { error: "etcdserver: request timed out".into() }),
            _ => (
                0.0015 + noise.powi(6) * 0.01 + 0.05 * (-(from - 5.2).abs() * 9.0).exp(),
                Outcome::Ok(Reply::default()),
            ),
        };
        records.push(at(
            from,
            invoke(call, ["etcd-0", "etcd-1", "etcd-2"][call as usize % if from < 10.0 { 3 } else { 2 }]),
        ));
        records.push(at(from + took, Event::Return { call, outcome }));
    }
    records.push(at(20.0, Event::End));
    records.sort_by_key(|record| record.at);
    History { header: Header { started: "2026-03-01T09:30:00Z".into(), ..Header::default() }, records }
}

/// Writes an output folder with the row `first` and a few others. It stays under Cargo's `target/tmp`, so that a failing page can be opened.
pub fn folder(name: &str, first: &Row, history: &History) -> PathBuf {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("report").join(name);
    let logs = out.join(&first.evidence).join("logs");
    fs::create_dir_all(&logs).unwrap();
    fs::write(logs.join("etcd 1#.log"), "the whole log").unwrap();
    write_timeline(&out, first, history).unwrap();
    let repeats = (1..=2).map(|repeat| Row { repeat: Some(repeat), ..row("quorum/leader-kill", Verdict::Pass) });
    let others = [first.clone(), row("net/dual-stack", Verdict::Inconclusive), row("net/ipv6", Verdict::Skipped)];
    write_report(&report(repeats.chain(others).collect()), &out).unwrap();
    out
}
