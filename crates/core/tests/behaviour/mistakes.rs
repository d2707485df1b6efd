//! What the application gets for a value that cannot be sent or read.

use std::collections::BTreeMap;

use crate::prelude::*;

fn told(error: Error) -> (i64, String) {
    (error.code(), error.message().to_owned())
}

#[test]
fn a_notification_that_cannot_be_sent_is_the_servers_fault_and_says_why() {
    for (method, params, lack) in [
        ("x/news", json!([1]), "object"),
        ("notifications/progress", json!({ "progress": "1" }), "a number for 'progress'"),
        ("notifications/message", json!({ "level": "loud" }), "a log level for 'level'"),
    ] {
        let (code, message) = told(Notification::new(method, params).unwrap_err());
        assert!(code == -32603 && message.contains(method) && message.contains(lack), "{message}");
    }
}

#[test]
fn an_extensions_change_needs_an_object() {
    let (code, message) = told(Change::extension("x/jobs", "x/job", json!(7)).unwrap_err());
    assert!(code == -32603 && message.contains("x/job") && message.contains("object"), "{message}");
}

#[test]
fn json_that_does_not_parse_blames_the_client_and_json_that_does_not_encode_the_server() {
    let unread = Json::from(json!("a")).parse::<u8>().unwrap_err();
    let unwritten = Json::encode(&BTreeMap::from([((1, 2), 3)])).unwrap_err();
    assert_eq!([unread, unwritten].map(|error| Error::from(error).code()), [-32602, -32603]);
}
