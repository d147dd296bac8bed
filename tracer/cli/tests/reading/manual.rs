//! The manual's generated page.

use level_zero_tests::Run;

#[test]
fn the_page_on_the_command_line_is_up_to_date() {
    let page = Run::new(env!("CARGO_BIN_EXE_zetrace"))
        .arg("markdown")
        .success()
        .stdout;
    let committed = include_str!("../../../../docs/reference/command-line.md");
    assert!(
        page == committed,
        "generate it anew: its first lines say how"
    );
}
