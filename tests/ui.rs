//! The compile errors that the macros give. `TRYBUILD=overwrite` refreshes the expected text.

#[test]
fn mistakes_are_reported_on_the_user_s_tokens() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
