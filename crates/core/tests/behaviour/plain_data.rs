//! Frames, ids and errors, as a host passes them to another stack or language.

use crate::commands::{actions, now};
use crate::prelude::*;

fn transport(config: ConfigBuilder) -> Transport {
    Transport::new(config.build().unwrap(), Seed::new([7; 32]))
}

fn start(transport: &mut Transport, request: HttpRequest) -> (Exchange, CallId) {
    let exchange = request.send(now(), transport).exchange();
    let call = std::iter::from_fn(|| transport.poll_event()).find_map(|event| match event {
        Event::Request { call, .. } => Some(call),
        _ => None,
    });
    (exchange, call.unwrap())
}

#[test]
fn a_frame_shows_its_id_and_its_data_and_is_a_buf() {
    let mut transport = transport(with_sessions());
    let mut hello = initialize(NOVEMBER).send(now(), &mut transport);
    let session = hello.read(&mut transport).unwrap().header("mcp-session-id").map(String::from);
    let (exchange, call) =
        start(&mut transport, Client { session, ..Client::new(NOVEMBER) }.call());
    transport.notify(now(), call, progress(1)).unwrap();

    let [_, Action::Sse(priming), Action::Sse(message)] = &actions(&mut transport, exchange)[..]
    else {
        panic!("two frames were expected");
    };

    assert!(priming.id().is_some() && priming.data().is_none());
    let (id, data) = (message.id().unwrap(), message.data().unwrap());
    let text = format!("id: {id}\nevent: message\ndata: {}\n\n", str::from_utf8(&data).unwrap());
    assert_eq!(message.to_vec(), text.as_bytes());
    for first in 0..=text.len() {
        let mut frame = message.clone();
        let parts = [frame.copy_to_bytes(first), frame.copy_to_bytes(frame.remaining())];
        assert_eq!((parts.concat(), frame.chunk()), (message.to_vec(), &[][..]));
    }
}

#[test]
fn an_id_comes_back_from_its_number_and_no_other_number_names_it() {
    let mut transport = transport(config());
    let started = [(); 3].map(|()| start(&mut transport, call()));

    for (exchange, call) in started {
        assert_eq!(Exchange::from(u64::from(exchange)), exchange);
        assert!(transport.is_pending(u64::from(call).into()));
        assert!(!transport.is_pending((u64::from(call) + 1).into()));
    }
    for number in [0, 1 << 40, u64::MAX] {
        assert!(!transport.is_pending(number.into()));
        assert_eq!(transport.poll_action(number.into()), None);
    }
}

#[test]
fn an_error_is_json_rpcs_object() {
    let plain = Error::invalid_params("no");
    for (error, object) in [
        (plain.clone(), json!({ "code": -32602, "message": "no" })),
        (plain.with_data(json!([1])), json!({ "code": -32602, "message": "no", "data": [1] })),
    ] {
        assert_eq!(serde_json::to_value(&error).unwrap(), object);
        assert_eq!(serde_json::from_value::<Error>(object).unwrap(), error);
    }
}

#[test]
fn one_poll_keeps_the_time_and_tells_of_an_abort() {
    let mut transport = transport(config());
    let mut reader = Client::new(JUNE).ping().send(now(), &mut transport);
    let exchange = reader.exchange();
    assert!(matches!(transport.poll(now()), Some(Output::Ready(it)) if it == exchange));

    let later = now() + secs(60);

    assert!(matches!(transport.poll(later), Some(Output::Aborted(it)) if it == exchange));
    assert!(transport.poll(later).is_none() && transport.poll_action(exchange).is_none());
    assert!(reader.read(&mut transport).is_none() && reader.is_aborted());
}
