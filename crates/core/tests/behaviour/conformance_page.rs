//! The manual's conformance page cites only tests that exist.

use std::fs;
use std::path::Path;

#[test]
fn every_test_that_the_page_cites_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("../../docs/conformance.md")).unwrap();
    let quoted = page.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2));
    // A path that starts with a capital names a type.
    let cited: Vec<_> = quoted
        .filter(|text| text.starts_with(char::is_lowercase))
        .filter_map(|text| text.split_once("::"))
        .collect();

    assert!(cited.len() > 50, "the page's citations were not found");
    for (module, test) in cited {
        let source = fs::read_to_string(root.join(format!("tests/behaviour/{module}.rs")));
        let definition = format!("#[test]\nfn {test}()");
        assert!(source.is_ok_and(|it| it.contains(&definition)), "there is no {module}::{test}");
    }
}
