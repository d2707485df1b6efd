//! An answer counts only if this server asked for it.

use crate::prelude::*;

#[derive(Debug, PartialEq, serde::Deserialize)]
struct Form {
    n: u8,
}

fn question(key: &str) -> InputRequired {
    InputRequired::new().elicit(key, "?", json!({ "type": "object", "properties": {} }))
}

fn accept(n: Value) -> Value {
    json!({ "action": "accept", "content": { "n": n } })
}

/// Makes one call for each of `rounds`, with those answers and the last state. It gives the keys
/// that were asked, and then what the handler made of the answers.
fn story(handler: impl Fn(&Request) -> Result<String, InputRequired>, rounds: &[Value]) -> String {
    let (mut server, mut state, mut story) = (Server::new(config()), json!(null), Vec::new());
    for answers in rounds {
        let conn =
            server.send(call_with(json!({ "inputResponses": answers, "requestState": state })));
        let call = server.called(conn);
        match handler(&call.request) {
            Ok(text) => story.push(text),
            Err(question) => {
                server.respond(&call, question);
                let result = server.response(conn).last()["result"].take();
                story.extend(result["inputRequests"].as_object().unwrap().keys().cloned());
                state = result["requestState"].clone();
            }
        }
    }
    story.join(", ")
}

fn two(request: &Request) -> Result<String, InputRequired> {
    let first: Answer<Form> = question("a").answer(request)?;
    let second: Answer<Form> = question("b").answer(request)?;
    Ok(format!("{first:?} {second:?}"))
}

#[test]
fn an_answer_that_was_not_asked_for_is_not_taken() {
    let both = |a: u8, b: u8| json!({ "a": accept(json!(a)), "b": accept(json!(b)) });

    let story = story(two, &[both(1, 2), both(3, 4), both(5, 6)]);

    assert_eq!(story, "a, b, Accepted(Form { n: 3 }) Accepted(Form { n: 6 })");
}

#[test]
fn declining_and_dismissing_are_values() {
    let rounds = [
        json!({}),
        json!({ "a": { "action": "decline" } }),
        json!({ "b": { "action": "cancel" } }),
    ];

    assert_eq!(story(two, &rounds), "a, b, Declined Cancelled");
}

#[test]
fn an_answer_that_is_missing_or_does_not_fit_is_asked_for_again() {
    let a = |answer: Value| json!({ "a": answer });
    let rounds = [json!({}), json!({}), a(accept(json!("x"))), a(json!({})), a(accept(json!(2.0)))];

    assert_eq!(story(two, &rounds), "a, a, a, a, b");
}

#[test]
fn with_state_of_its_own_a_question_is_asked_again_when_that_changes() {
    let files = std::cell::RefCell::new([3, 4, 4].into_iter());
    let delete = |request: &Request| {
        let files = files.borrow_mut().next().unwrap();
        question("a")
            .state(json!(files))
            .answer::<Form>(request)
            .map(|_| format!("{files} deleted"))
    };
    let yes = json!({ "a": accept(json!(1)) });

    assert_eq!(story(delete, &[yes.clone(), yes.clone(), yes]), "a, a, 4 deleted");
}

/// It is sealed, so a later release must read it.
#[test]
fn the_state_has_format_1() {
    let mut server = Server::new(config());
    let conn = server.send(call());
    let call = server.called(conn);
    let asking = Json::from(two(&call.request).unwrap_err());

    assert_eq!(
        asking.get("requestState").unwrap().to_string(),
        r#"{"asked.1":"a","answers.1":{}}"#
    );
}
