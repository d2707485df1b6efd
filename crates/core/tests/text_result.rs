//! `text_result` writes its own escapes, so serde_json judges them.

use mcp_sansio::serde_json::Value;
use mcp_sansio::{json, text_result};

#[test]
fn any_character_at_any_place_comes_back_as_it_was() {
    for character in ('\0'..='\u{ff}').chain(['\u{2028}', '世', '🦀']) {
        for before in 0..40 {
            let text =
                format!("{}{character}{character}{}", "x".repeat(before), "y".repeat(40 - before));
            let result: Value = text_result(&text).parse().unwrap();
            assert_eq!(result, json!({ "content": [{ "type": "text", "text": text }] }));
        }
    }
}
