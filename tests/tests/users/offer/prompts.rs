//! Prompts, and the completion of their arguments.

use super::*;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Tone {
    /// Few words.
    Plain,
    Polite,
    Rude,
}

#[derive(Deserialize, JsonSchema)]
struct Letter {
    /// Who gets it.
    to: String,
    words: Option<u32>,
    tone: Option<Tone>,
}

fn letters() -> Prompts {
    let names = async |_: Call, Partial { text, others, .. }: Partial| {
        let count = others.get("words").map_or(Ok(2), |it| it.parse::<u32>())?;
        Ok((0..count).map(move |it| format!("{text}{it}")))
    };
    let letter = Prompt::new("letter", "Drafts a letter.").complete("to", names);
    let draft = async |_: Call, it: Letter| Ok(format!("{} {:?} {:?}", it.to, it.words, it.tone));
    Prompts::new().prompt(letter, draft).unwrap()
}

fn get(client: &mut TestClient, name: &str, arguments: Value) -> Result<Value, Error> {
    Ok(client.request("prompts/get", json!({ "name": name, "arguments": arguments }))?["messages"]
        .clone())
}

#[test]
fn the_arguments_come_from_a_type_in_its_order() {
    let list = client(letters()).request("prompts/list", json!({})).unwrap();
    let arguments = &list["prompts"][0]["arguments"];
    assert_eq!(column(arguments, "name"), ["to", "words", "tone"]);
    assert_eq!(
        arguments[0],
        json!({ "name": "to", "description": "Who gets it.", "required": true })
    );
    assert_eq!(arguments[1], json!({ "name": "words", "required": false }));
}

#[test]
fn strings_fill_the_type_and_a_misfit_is_named() {
    let mut client = client(letters());
    for (arguments, text) in [
        (json!({ "to": "7", "words": "50", "tone": "rude" }), "7 Some(50) Some(Rude)"),
        (json!({ "to": "", "words": "", "tone": "" }), " None None"),
        (json!({ "to": "Ann", "words": 5, "tone": null }), "Ann Some(5) None"),
    ] {
        let message = json!({ "role": "user", "content": { "type": "text", "text": text } });
        assert_eq!(get(&mut client, "letter", arguments), Ok(json!([message])));
    }
    for (name, arguments, named) in [
        ("letter", json!({}), "to"),
        ("letter", json!({ "to": "Ann", "words": "many" }), "words"),
        ("leter", json!({}), "leter"),
    ] {
        let error = get(&mut client, name, arguments).unwrap_err();
        assert!(error.code() == -32602 && error.message().contains(named), "{error}");
    }
}

#[test]
fn messages_carry_audio_and_embedded_resources() {
    let scene = |_: BlockingCall| {
        Ok(vec![
            Message::user(Content::audio(b"RIFF", "audio/wav")),
            Message::assistant(Content::embedded_text("kb:a", "text/plain", "a")),
            Message::user(Content::embedded_bytes("kb:b", "image/gif", b"GIF89a")),
        ])
    };
    let mut client = client(Prompts::new().prompt(Prompt::new("scene", ""), scene).unwrap());
    let messages = get(&mut client, "scene", json!({})).unwrap();

    assert_eq!(column(&messages, "role"), ["user", "assistant", "user"]);
    assert_eq!(
        messages[0]["content"],
        json!({ "type": "audio", "data": "UklGRg==", "mimeType": "audio/wav" })
    );
    let text = json!({ "uri": "kb:a", "mimeType": "text/plain", "text": "a" });
    assert_eq!(messages[1]["content"], json!({ "type": "resource", "resource": text }));
    assert_eq!(messages[2]["content"]["resource"]["blob"], "R0lGODlh");
}

#[test]
fn a_function_or_an_enum_completes_an_argument() {
    let mut client = client(letters());
    assert_eq!(
        complete(&mut client, "letter", "tone", "p").unwrap()["values"],
        json!(["plain", "polite"])
    );
    assert_eq!(complete(&mut client, "letter", "to", "A").unwrap()["values"], json!(["A0", "A1"]));
    assert_eq!(complete(&mut client, "letter", "words", "").unwrap()["values"], json!([]));
    assert_eq!(complete(&mut client, "leter", "to", "").unwrap_err().code(), -32602);

    for (count, total) in [("250", json!(250)), ("4000000000", Value::Null)] {
        let many =
            complete_with(&mut client, "letter", "to", "", json!({ "words": count })).unwrap();
        assert_eq!(many["values"].as_array().unwrap().len(), 100);
        assert_eq!((&many["total"], &many["hasMore"]), (&total, &json!(true)));
    }
    let failed =
        complete_with(&mut client, "letter", "to", "", json!({ "words": "x" })).unwrap_err();
    assert!(failed.code() == -32603 && !failed.message().contains("digit"), "{failed}");
}

#[test]
fn a_question_mark_works_on_io_and_on_a_question() {
    let from_disk = async |_: Call| Ok(std::fs::read_to_string("/no/such/template")?);
    let asking = async |call: Call| match call.ask("which", "Which file?")? {
        Answer::Accepted(File { path }) => Ok(path),
        _ => Ok("none".into()),
    };
    let prompts = Prompts::new().prompt(Prompt::new("disk", ""), from_disk).unwrap();
    let mut client = client(prompts.prompt(Prompt::new("ask", ""), asking).unwrap());

    let hidden = Error::internal("a prompt failed; the server's log has the cause");
    assert_eq!(get(&mut client, "disk", json!({})), Err(hidden));
    client.answer(json!({ "action": "accept", "content": { "path": "a.md" } }));
    assert_eq!(get(&mut client, "ask", json!({})).unwrap()[0]["content"]["text"], "a.md");
}

#[test]
fn a_rule_and_scopes_cover_the_list_the_prompt_and_its_completion() {
    let secret = Prompt::new("secret", "")
        .scopes("hr")
        .complete("path", async |_: Call, _: Partial| Ok(["pay"]));
    let prompts = letters().prompt(secret, echo_path).unwrap();
    let mut client = client(prompts.visible(|who, name| name != "letter" || who.is_some()));
    let names =
        |client: &mut TestClient| column(&pages(client, "prompts/list")[0]["prompts"], "name");

    assert!(names(&mut client).is_empty());
    assert!(
        get(&mut client, "letter", json!({ "to": "a" }))
            .unwrap_err()
            .message()
            .contains("no prompt")
    );
    assert!(complete(&mut client, "letter", "to", "").unwrap_err().message().contains("no prompt"));
    client.act_as(user("guest"));
    assert_eq!(names(&mut client), ["letter"]);
    assert!(
        get(&mut client, "secret", json!({ "path": "a" })).unwrap_err().message().contains("scope")
    );
    assert!(complete(&mut client, "secret", "path", "").unwrap_err().message().contains("scope"));
    client.act_as(user("hr"));
    assert_eq!(names(&mut client), ["letter", "secret"]);
    assert_eq!(complete(&mut client, "secret", "path", "").unwrap()["values"], json!(["pay"]));
}

#[test]
fn scopes_on_a_server_that_takes_no_tokens_do_not_ask_for_one() {
    let prompt = Prompt::new("plan", "").scopes("staff");
    let prompts = Prompts::new().prompt(prompt, async |_: Call| Ok("")).unwrap();
    let config = Config::builder("kb", "1").build().unwrap();
    let error = TestClient::new(Server::builder(config, prompts)).get("plan", json!({}));
    let message = error.unwrap_err().to_string();
    assert!(message.contains("authorization setting"), "{message}");
}
