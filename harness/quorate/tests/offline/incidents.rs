//! The scenarios that reproduce incidents, and their table in the docs.

use crate::test_dir::{TestDir, repository_path};

#[test]
fn the_table_in_the_docs_matches_the_scenarios() {
    let table =
        TestDir::without_docker().run("list --tag incident --markdown").assert_exit(0, &["| `incidents/"]).stdout;
    let page = std::fs::read_to_string(repository_path("docs/incidents.md")).unwrap();
    assert!(page.ends_with(&table), "replace the table in docs/incidents.md with:\n{table}");
}

#[test]
fn every_incident_has_a_source_a_failing_case_and_a_passing_case() {
    let table = TestDir::without_docker().run("list --tag incident --markdown").assert_exit(0, &[]).stdout;
    for row in table.lines().skip(2) {
        assert!(row.contains("](https://"), "this row has no link: {row}");
        assert!(!row.contains("|  |"), "this row has an empty cell: {row}");
    }
}
