//! The scenarios that reproduce incidents, and their table in the docs.

use crate::test_dir::TestDir;

#[test]
fn the_table_of_incidents_is_that_of_the_files() {
    let table =
        TestDir::without_docker().run("list --tag incident --markdown").assert_exit(0, &["| `incidents/"]).stdout;
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/incidents.md")).unwrap();
    assert!(page.ends_with(&table), "replace the table in docs/incidents.md with:\n{table}");
}

#[test]
fn every_incident_has_a_source_a_broken_case_and_a_sound_one() {
    let table = TestDir::without_docker().run("list --tag incident --markdown").assert_exit(0, &[]).stdout;
    for row in table.lines().skip(2) {
        assert!(row.contains("](https://") && !row.contains("|  |"), "{row}");
    }
}
